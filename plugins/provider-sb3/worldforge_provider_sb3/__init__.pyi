from .callback import EvaluationCallback as EvaluationCallback
from .provider import SB3Provider as SB3Provider
