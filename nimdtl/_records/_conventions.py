"""How studies and tools name people, visits and scans. Patterns ignore letter case."""

# Ids that are recognised anywhere in a name. The text after one describes the scan.
STUDY_IDS = {
    "BIDS": r"(?-i:sub)-(?!\d{3}_S_|OAS\d_)[a-z0-9]+(?:[-_]\d{1,7}(?![a-z0-9]|-\d\d-\d\d))*",
    "ADNI": r"\d{3}_S_\d{4,5}",
    "OASIS": r"OAS\d_?\d{4}",
    "NACC": r"NACC\d{6}",
    "MIRIAD": r"miriad_\d{3}",
}

# Words that name a visit.
VISIT_WORDS = {
    "BIDS, Clinica": r"ses-[a-z0-9]+(?:-\d+)*",
    "ADNI": r"(?:4_)?(?:bl|sc|scmri|init|m\d{2,3})|y\d{1,2}|uns\d",
    "OASIS-1, OASIS-2": r"mr\d+",
    "OASIS-3": r"(?:mr_)?d\d{4,5}",
    "MIRIAD": r"\d\d?_mr_\d",
    "FreeSurfer": r"tp-?\d+",
    "labs": r"(?:visit|session|ses|timepoint|wave|month|year)[-_]?\d+|v-?\d+|baseline|screening"
    r"|(?:follow-?up|fu)\d*|rescan|retest|t0",
    # With a capital or a larger number, these are a person's age and sex: 48M, 72y.
    "time since baseline": r"(?:\d\d?[-_]?(?:mo|months?)|(?:0|0?6|12|18|24|36|48)(?-i:m)"
    r"|\d[-_]?(?:y|yrs?|years?))(?![-_]?\d)",
}
# Spelt as `visit_key` gives them, without separators.
BASELINE_VISITS = ("bl", "baseline", "4bl")
SCREENING_VISITS = ("sc", "scmri", "screening", "4sc")
FOLLOW_UP_VISITS = r"(?:followup|fu)\d*|post|rescan|retest|4?init|4m\d+"
TIME_WORDS = {"m": r"m|mo|months?", "y": r"y|yrs?|years?"}
MONTHS_PER_CODE = {"m": 1, "y": 12}
REDCAP_ARM = r"(?<=.)arm\d+$"
# Words that may be part of an id, and mark a visit only if ids differ in nothing else.
LIKELY_VISITS = r"pre|post|test|repeat|(?:t|m|w|y|r|wk|week|day|scan|run|rep|mri|time)\d\d?"
# A date with its parts in any order.
FULL_DATE = (
    r"(?:19[89]|20[0-4])\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[-_T]?[0-2]\d[0-5]\d[0-5]\d)?"
    r"|[0-3]\d[-_.]?[0-3]\d[-_.]?(?:19|20)?\d\d"
)
# Other endings that distinguish a person's scans, after an id with a number.
SCAN_ENDINGS = {
    "words, as in _edited, _3T or _II": r"(?:[\d.]{0,3}[a-z]{2,}|\d[\d.]{0,2}[a-z]|i)"
    r"(?:[-_ ][a-z]+)*",
    "a year, or a date in any order": rf"{FULL_DATE}|20[0-4]\d(?:[-_.][01]\d)?",
    "a copy": r"\(\d\)",
    "UK Biobank's field, instance and array": r"2\d{4}_\d_\d",
}
# Groups that may each number their people from 1, as in 01_AD and 01_CN.
GROUPS = r"ad|[spel]?mci|cn|nc|hc|con(?:trol)?|ctr?l|pat(?:ient)?|case|(?:fe)?male"
# Prefixes of ids whose final number is a person's number, not a visit.
PLACES = r"site|cent(?:er|re)|cohort|group|study|batch|fam"

# 2012-01-31, as in ADNI's folders; or 20120131, to which dcm2niix adds the time.
DATE = r"((?:19[89]|20[0-4])\d)([-_.]?)(0[1-9]|1[0-2])\2([0-3]\d)(?:[0-2]\d[0-5]\d[0-5]\d)?"
ADNI_IMAGE = r"(?-i:I)\d+"
# The time in ADNI's file names is when the image was processed. Its folders have the scan's.
ADNI_STAMP = r"_\d{8,}(?=(?:_\d+)*_S\d+_I\d+)"
# ADNI's roster number, the column RID, is the last part of its id.
ADNI_RID = r"\d{3}s(\d{4,5})"
# Days since the person entered the study.
OASIS_DAYS = r"d(\d{4,5})"

# What tools put before and after a scan's name.
SPM_PREFIX = r"(?:s\d*)?(?:mw(?=mw))?(?:m0?)?wr?[cp][123]_?"
SPM_NATIVE_PREFIX = r"r?[cp][0-6]"
SUFFIXES = {
    "scans": r"T1w?|mprage|fdg|pet|suvr",
    "FSL-VBM": r"struc|to_template|gm|wm|csf|mod",
    "BIDS": r"probseg|(?:acq|run|rec|echo|trc|desc|space|label)-[a-z0-9]+",
}
FREESURFER_TEMPLATE = ".long."
# dcm2niix's further files of one series: echoes, phase, and resliced copies.
DCM2NIIX_EXTRAS = r"e\d{1,2}a?|ph|phMag|real|imaginary|(?:Eq|Tilt)(?:_\d+)?|i\d{5}|MoCo"

# Columns that name a person, the likeliest first.
PERSON_COLUMNS = (
    *("participant_id", "NACCID", "PTID", "OASISID", "subject_id", "person_id", "patient_id"),
    *("subjid", "participant", "subject", "person", "patient", "sub", "subj", "subid", "RID"),
    *("fsid-base", "subjectkey"),
)
# A hospital's numbers for a person. They are used if there is no other id, or if they repeat.
PATIENT_COLUMNS = (
    *("eid", "f.eid", "MRN", "pid", "pat_id", "pat_no", "pat_nr", "hospital number", "NHS number"),
    *(
        f"{who} {number}"
        for who in ("participant", "subject", "patient")
        for number in ("no", "nr", "num", "number", "code")
    ),
)
# Columns that name a person in some tables, and in others a record or a scan.
RECORD_COLUMNS = (
    *("ID", "study_id", "record_id", "MRI ID", "names", "fsid"),
    *("PUP_PUPTIMECOURSEDATA ID", "MR ID", "FS_FSDATA ID", "OASIS_session_label"),
    *("ADRC_ADRCCLINICALDATA ID", "MR_session"),
)
FREESURFER_ID_COLUMN = r"Measure:\w+|[lr]h\.[\w.]+\.\w+"
VISIT_COLUMNS = (
    *("session_id", "session", "VISCODE2", "VISCODE", "visit_id", "visit", "timepoint"),
    *("NACCVNUM", "redcap_event_name", "eventname"),
)
DATE_COLUMNS = (
    *("EXAMDATE", "examination_date", "visit_date", "scan_date", "Acq Date", "date"),
    *("VISDATE", "Study Date", "mri_date", "acq_time", "acquisition_date", "assessment_date"),
    "SCANDT",
    *(f"date of {what}" for what in ("visit", "scan", "MRI", "exam", "examination", "assessment")),
)
# NACC gives the year, month and day a column each. A scan's date comes before its visit's.
DATE_PART_COLUMNS = (("MRIYR", "MRIMO", "MRIDY"), ("VISITYR", "VISITMO", "VISITDAY"))
# Days since the person entered the study, in OASIS-3, OASIS-2 and NACC.
DAYS_COLUMNS = ("days_to_visit", "MR Delay", "NACCFDYS")
IMAGE_COLUMNS = ("Image Data ID", "image_id", "IMAGEUID")

DIAGNOSIS_COLUMNS = ("CDR", "DX", "diagnosis")
# The ratings that stand for normal, MCI and dementia.
CDR_LABELS = ((0,), (0.5,), (1, 2, 3))
