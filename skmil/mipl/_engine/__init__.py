"""FastMIPL's training and prediction. Only these modules import torch."""
