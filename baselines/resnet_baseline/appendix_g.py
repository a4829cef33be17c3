"""The paper's settings. Epochs, batch sizes, view order and background are from the authors' code."""

WEIGHTS = "timm/resnet50.tv_in1k"
SIZE_PX = 512
VIEW_ORDER = ("front", "top", "side")
BACKGROUND = "black"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HEAD_RATE, BACKBONE_RATE, WEIGHT_DECAY = 1e-4, 1e-5, 1e-4
PLATEAU_FACTOR, PLATEAU_PATIENCE = 0.5, 5
EPOCHS = 50
SEGMENT_BATCH, OTHER_BATCH = 16, 4
FOLDS = 5
"""One of five is also the 20% that is held out."""
SEED = 42
