// Three slices through an atlas whose regions are coloured by the chosen map.
(async () => {
  const data = JSON.parse(document.getElementById("viewer-data").textContent);
  const viewer = document.getElementById("viewer");
  const canvases = [...viewer.querySelectorAll("canvas")];
  const menu = (name) => viewer.querySelector(`select[name=${name}]`);
  const show = (id, text) => { document.getElementById(id).textContent = text; };
  const number = (value) => String(Number(value.toPrecision(3))).replace("-", "−");
  const ZOOM = 4;
  // The axes that run across and up each slice, and the letters at its sides.
  const PLANES = [[1, 2, "PA"], [0, 2, "LR"], [0, 1, "LR"]];
  let map, grid, colours, faint, cursor;

  async function unpack(text) {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Response(stream).arrayBuffer();
  }

  const place = ([x, y, z]) => x + grid.shape[0] * (y + grid.shape[1] * z);

  // The voxel of a region that is nearest to its centre, which may itself lie outside it.
  function voxelIn(region) {
    const [nx, ny] = grid.shape;
    const voxels = [];
    grid.regions.forEach((found, k) => {
      if (found === region) voxels.push([k % nx, Math.floor(k / nx) % ny, Math.floor(k / nx / ny)]);
    });
    if (!voxels.length) return cursor;
    const centre = [0, 1, 2].map((a) => voxels.reduce((sum, v) => sum + v[a], 0) / voxels.length);
    const distance = (voxel) => Math.hypot(...voxel.map((at, a) => at - centre[a]));
    return voxels.reduce((best, voxel) => (distance(voxel) < distance(best) ? voxel : best));
  }

  function drawSlice(canvas, axis) {
    const [across, up, sides] = PLANES[axis];
    const width = grid.shape[across], height = grid.shape[up];
    const pixels = new ImageData(width, height);
    const voxel = [...cursor];
    for (let row = 0; row < height; row++) {
      for (let column = 0; column < width; column++) {
        voxel[across] = column;
        voxel[up] = height - 1 - row;
        const k = place(voxel), grey = grid.anatomy[k];
        const colour = colours[grid.regions[k]] ?? [grey, grey, grey];
        const opacity = faint.has(grid.regions[k] - 1) ? data.faint : 1;
        const shown = colour.map((part) => opacity * part + (1 - opacity) * grey);
        pixels.data.set([...shown, 255], 4 * (row * width + column));
      }
    }
    Object.assign(canvas, { width: ZOOM * width, height: ZOOM * height });
    canvas.style.flex = `${width} 1 0`;
    const pen = canvas.getContext("2d");
    pen.putImageData(pixels, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(canvas, 0, 0, width, height, 0, 0, canvas.width, canvas.height);
    pen.fillStyle = "#e69f00";
    pen.fillRect(ZOOM * (cursor[across] + 0.5), 0, 1, canvas.height);
    pen.fillRect(0, ZOOM * (height - cursor[up] - 0.5), canvas.width, 1);
    pen.fillStyle = "#fff";
    pen.font = "14px sans-serif";
    pen.fillText(sides[0], 6, 18);
    pen.fillText(sides[1], canvas.width - 16, 18);
    const at = Math.round(grid.origin[axis] + grid.step * cursor[axis]);
    pen.fillText(`${"xyz"[axis]} = ${number(at)}`, 6, canvas.height - 6);
  }

  function draw() {
    canvases.forEach(drawSlice);
    const region = grid.regions[place(cursor)], value = map.values[region - 1];
    const doubt = faint.has(region - 1) ? " (faint: its 95% interval holds zero)" : "";
    const reading = value == null ? "not measured" : `${map.kind.toLowerCase()} ${number(value)}${doubt}`;
    show("readout", region ? `${grid.names[region - 1]}: ${reading}` : "Outside the atlas");
    menu("region").value = region;
  }

  // Keeps the menu's choice if it is still on offer.
  function offer(name, maps) {
    const list = menu(name), chosen = list.value;
    const options = [...new Set(maps.map((one) => one[name]))];
    list.replaceChildren(...options.map((option) => new Option(option || "other", option)));
    if (options.includes(chosen)) list.value = chosen;
    list.parentNode.hidden = options.length === 1 && !options[0];
    return maps.filter((one) => one[name] === list.value);
  }

  function chooseMap() {
    [map] = offer("kind", offer("modality", offer("model", data.maps)));
    const palette = data.palettes[map.palette], [low, high] = map.ends;
    const shade = (value) => Math.min(Math.max((value - low) / (high - low), 0), 1);
    const colourOf = (value) => palette[Math.round(shade(value) * (palette.length - 1))];
    colours = [null, ...map.values.map((value) => (value ? colourOf(value) : null))];
    faint = new Set(map.faint);
    show("low", number(low));
    show("high", number(high));
    const stops = palette.map((colour) => `rgb(${colour})`);
    document.getElementById("scale").style.background = `linear-gradient(to right, ${stops})`;

    const ranked = [...map.values.keys()].filter((k) => map.values[k] !== null);
    ranked.sort((a, b) => Math.abs(map.values[b]) - Math.abs(map.values[a]));
    if (grid !== data.grids[map.grid]) {
      grid = data.grids[map.grid];
      cursor = grid.shape.map((size) => size >> 1);
      cursor = voxelIn(ranked[0] + 1);
    }
    menu("region").replaceChildren(...ranked.map((k) => new Option(grid.names[k], k + 1)));
    draw();
  }

  function follow(event, axis) {
    if (!event.buttons) return;
    const [across, up] = PLANES[axis], box = canvases[axis].getBoundingClientRect();
    const index = (share, a) => Math.min(Math.max(Math.floor(share * grid.shape[a]), 0), grid.shape[a] - 1);
    cursor[across] = index((event.clientX - box.left) / box.width, across);
    cursor[up] = index((box.bottom - event.clientY) / box.height, up);
    draw();
  }

  for (const one of data.grids) {
    one.regions = new Uint16Array(await unpack(one.regions));
    one.anatomy = new Uint8Array(await unpack(one.anatomy));
  }
  for (const name of ["model", "modality", "kind"]) menu(name).onchange = chooseMap;
  menu("region").onchange = (event) => { cursor = voxelIn(Number(event.target.value)); draw(); };
  canvases.forEach((canvas, axis) => {
    canvas.onpointerdown = canvas.onpointermove = (event) => follow(event, axis);
  });
  chooseMap();
})();
