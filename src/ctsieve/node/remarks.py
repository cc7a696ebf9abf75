"""What the node itself has to say in a study's results."""

from ctsieve.patients.notes import Topic


class NodeNote(Topic):
    NOT_SOUGHT = "Priors were not sought, because {reason}."
    NO_PRIOR = (
        "No prior: neither the archive nor this node has a chest CT of the {years:g} years before."
    )
    NONE_HELD = "No prior: this node holds no earlier chest CT of the patient, and asks no archive."
    COMPARED = "Compared with {exams}."
    NOT_ASKED = "A prior could not be fetched, if there is one, because of the archive: {reason}."
    NOT_FETCHED = "The prior of {date} could not be fetched, because of the archive: {reason}."
    UNFINISHED = "The prior of {date} could not be fetched, because it has not finished arriving."
    DELETED = "The prior of {date} could not be fetched, because this node no longer holds it."
    PRIOR_FAILED = "The prior of {date} could not be examined, because: {reason}"
    OTHER_PERSON = "A study of {date} has this patient id but another {fields}, and was not used."
    SAME_IMAGES = "A study of {date} shows this very acquisition, and was not used as a prior."
    MISSING = "The archive has {count} more image(s) of these series than have arrived here."
    EARLIER_STAND = (
        "Earlier results of this study are about a series that this node no longer holds. They "
        "are not repeated here, and still stand."
    )
    SERIES_FAILED = "A further series was not examined, because: {reason}"
    OTHER_EXAMS = "The study has {count} further acquisition(s), which these results leave out."
    LEFT_OUT = "A finding of {size:.1f} mm is flagged in the scan {scan}, which is left out."
