from . import clicks as clicks
from . import grid as grid
from . import menu as menu
from . import pointing as pointing
from .ballistic import linear_ballistic as linear_ballistic
from .baskets import ces as ces
from .clicks import clicking as clicking
from .collapsing import collapsing_bounds as collapsing_bounds
from .confidence import signal_detection as signal_detection
from .conflict import conflict_diffusion as conflict_diffusion
from .detection import psychometric as psychometric
from .discounting_benchmark import discounting as discounting
from .drift_diffusion import diffusion as diffusion
from .gambles import prospect_theory as prospect_theory
from .grid import grid_world as grid_world
from .inhibition import stop_signal as stop_signal
from .intertemporal import intertemporal_choice as intertemporal_choice
from .items import rasch as rasch
from .location import location_finding as location_finding
from .memory import retention as retention
from .menu import menu_search as menu_search
from .menu import menu_times as menu_times
from .pavlovian import pavlovian_go_no_go as pavlovian_go_no_go
from .planning import two_step as two_step
from .pointing.studies import gaze_pointing as gaze_pointing
from .pointing.studies import gaze_tradeoff as gaze_tradeoff
from .pointing.studies import mouse_pointing as mouse_pointing
from .q_learning import bandit as bandit
from .reinforced_diffusion import learning_diffusion as learning_diffusion
from .variable_diffusion import full_diffusion as full_diffusion
from .working_memory import continuous_report as continuous_report

MODELS: dict
__all__: list[str]
