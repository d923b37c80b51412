"""Penalties on the D x T weight matrix W. They add with ``+``, and numbers multiply them."""

from mtlcvx.penalties.base import Penalty as Penalty
from mtlcvx.penalties.constraints import *  # noqa: F403
from mtlcvx.penalties.decomposed import Decomposed as Decomposed
from mtlcvx.penalties.fixed_kernel import *  # noqa: F403
from mtlcvx.penalties.given_matrices import *  # noqa: F403
from mtlcvx.penalties.group_form import GroupForm as GroupForm
from mtlcvx.penalties.group_norms import *  # noqa: F403
from mtlcvx.penalties.hierarchical import Hierarchical as Hierarchical
from mtlcvx.penalties.kernel_form import KernelForm as KernelForm
from mtlcvx.penalties.learned_kernel import *  # noqa: F403
from mtlcvx.penalties.multiple import Multiple as Multiple
from mtlcvx.penalties.norms import *  # noqa: F403
from mtlcvx.penalties.ridge import Ridge as Ridge
from mtlcvx.penalties.spectral import *  # noqa: F403
from mtlcvx.penalties.sum import Sum as Sum
from mtlcvx.penalties.task_graph import TaskGraph as TaskGraph
from mtlcvx.penalties.witness import Witness as Witness
