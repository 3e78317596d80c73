"""Methods that score queries given a support set. A class added to `EPISODIC_METHODS` works everywhere they do."""

from cdfsl_lib.models.episodic.awgim import AWGIM
from cdfsl_lib.models.episodic.base import EpisodeBatch, EpisodicMethod, Task
from cdfsl_lib.models.episodic.baseline import Baseline, BaselinePlusPlus
from cdfsl_lib.models.episodic.bf3s import BF3S
from cdfsl_lib.models.episodic.feat import FEAT
from cdfsl_lib.models.episodic.gnn import GNN, FeatureWiseGNN
from cdfsl_lib.models.episodic.infomax import InfoMax
from cdfsl_lib.models.episodic.leo import LEO
from cdfsl_lib.models.episodic.lgm import LGMNet
from cdfsl_lib.models.episodic.maml import MAML
from cdfsl_lib.models.episodic.matchingnet import MatchingNet
from cdfsl_lib.models.episodic.metaoptnet import MetaOptNet
from cdfsl_lib.models.episodic.options import Options
from cdfsl_lib.models.episodic.pretext import Jigsaw, Rotation
from cdfsl_lib.models.episodic.protonet import ProtoNet
from cdfsl_lib.models.episodic.relationnet import RelationNet
from cdfsl_lib.models.episodic.t3s import T3S
from cdfsl_lib.models.episodic.tadam import TADAM

EPISODIC_METHODS: dict[str, type[EpisodicMethod]] = {
    "baseline": Baseline,
    "baseline++": BaselinePlusPlus,
    "matchingnet": MatchingNet,
    "maml": MAML,
    "protonet": ProtoNet,
    "relationnet": RelationNet,
    "gnn": GNN,
    "lft_gnn": FeatureWiseGNN,
    "metaoptnet": MetaOptNet,
    "leo": LEO,
    "lgm": LGMNet,
    "tadam": TADAM,
    "feat": FEAT,
    "awgim": AWGIM,
    "bf3s": BF3S,
    "infomax": InfoMax,
    "rotation": Rotation,
    "jigsaw": Jigsaw,
    "t3s": T3S,
}

__all__ = ["EPISODIC_METHODS", "EpisodeBatch", "EpisodicMethod", "Options", "Task"]
