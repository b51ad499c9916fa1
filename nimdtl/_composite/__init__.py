"""Fitting and inspecting a model inside pipelines, searches and decoders."""

from nimdtl._composite._fitting import called_positive as called_positive
from nimdtl._composite._fitting import fit_with_people as fit_with_people
from nimdtl._composite._fitting import orientation as orientation
from nimdtl._composite._fitting import plain_score as plain_score
from nimdtl._composite._fitting import positive_class as positive_class
from nimdtl._composite._fitting import positive_score as positive_score
from nimdtl._composite._fitting import require_two_classes as require_two_classes
from nimdtl._composite._fitting import wants_groups as wants_groups
from nimdtl._composite._fitting import with_provenance as with_provenance
from nimdtl._composite._fitting import with_signature as with_signature
from nimdtl._composite._screened import OuterModel as OuterModel
from nimdtl._composite._screened import Screened as Screened
from nimdtl._composite._walk import classifier_in as classifier_in
from nimdtl._composite._walk import columns_named as columns_named
from nimdtl._composite._walk import final_step as final_step
from nimdtl._composite._walk import find_attribute as find_attribute
from nimdtl._composite._walk import input_names as input_names
from nimdtl._composite._walk import masker_and_estimator as masker_and_estimator
from nimdtl._composite._walk import parts_of as parts_of
from nimdtl._composite._walk import roles_of as roles_of
from nimdtl._composite._walk import screen_of as screen_of
from nimdtl._composite._walk import steps_of as steps_of
from nimdtl._composite._walk import walk as walk
