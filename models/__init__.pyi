from .block import Block as Block
from .process import Process as Process
from .processes.linear import linear_bias as linear_bias
from .processes.noisy import noisy_outcome as noisy_outcome
from .processes.nonlinear import nonlinear_bias as nonlinear_bias
from .regression.model import regression_process as regression_process
