from .linear import linear_bias as linear_bias
from .noisy import noisy_outcome as noisy_outcome
from .nonlinear import nonlinear_bias as nonlinear_bias
from .process import Block as Block
from .process import Process as Process
from .regression import regression_process as regression_process
