"""Why a question about a model has no answer."""


class NoLikelihoodError(ValueError):
    """The likelihood cannot be read off the model's draws, and `loglik=` was not given."""


class NotRegularError(ValueError):
    """The model is not regular, so the information and the Cramér-Rao bound do not apply."""


class NotIdentifiedError(ValueError):
    """Parameters that give the data the same law give the estimand different values."""
