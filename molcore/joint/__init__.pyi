from ._auto import SCORERS as SCORERS
from ._auto import AutoScorer as AutoScorer
from ._classifier import ClassifierScorer as ClassifierScorer
from ._kernel import KernelScorer as KernelScorer
from ._problem import JointProblem as JointProblem
from ._scorer import Scorer as Scorer
from ._sparse import SparseLinearScorer as SparseLinearScorer
from ._trees import TreeScorer as TreeScorer
