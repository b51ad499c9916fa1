# Names that are not in `__all__` are for other sub-packages only.
from ._arguments import as_cohort as as_cohort
from ._arguments import holds_scans as holds_scans
from ._arguments import roles_in as roles_in
from ._arguments import with_follow_up as with_follow_up
from ._cohort import Cohort as Cohort
from ._cohort import describe_task as describe_task
from ._layouts import Files as Files
from ._layouts import expand as expand
from ._layouts import find_images as find_images
from ._measure import provenance_of as provenance_of
from ._measure import refuse_displaced as refuse_displaced
from ._measure import refuse_other_making as refuse_other_making
from ._progression import label_progression as label_progression
from ._read import read_cohort as read_cohort
from ._region_columns import refuse_giveaways as refuse_giveaways
from ._regions import write_record as write_record
from ._scans import identify_files as identify_files
