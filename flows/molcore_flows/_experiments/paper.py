"""What Domingues and Cardoso (2014) report: the layout and figures of their Table I."""

from molcore_schemas.internal import ModelSpec

COLUMNS = {
    "Standard": ("standard", "data-replication"),
    "Tri-training": ("tri-training", "data-replication"),
    "LA nominal": ("la", "svm"),
    "LA KDLOR": ("la", "kdlor"),
    "LA F&H": ("la", "frank-hall"),
    "LA replication": ("la", "data-replication"),
    "CD F&H": ("cd", "frank-hall"),
    "CD replication": ("cd", "data-replication"),
}
SETTINGS = {name: ModelSpec(method=method, base=base) for name, (method, base) in COLUMNS.items()}
SETTINGS["Single binary"] = ModelSpec(method="single-binary")
SETTINGS["Joint"] = ModelSpec()
ORDINAL = list(COLUMNS)[3:]

SYNTHETIC = {
    ("H2,5H2,5", 0.1): (0.372, 0.908, 0.206, 0.186, 0.196, 0.191, 0.193, 0.189),
    ("C2,5H3,5", 0.1): (0.599, 0.953, 0.297, 0.220, 0.225, 0.229, 0.193, 0.166),
    ("H4,10H4,10", 0.1): (2.267, 2.316, 1.233, 0.601, 0.565, 0.571, 0.581, 0.592),
    ("H3,5C2,5H3,5", 0.1): (0.738, 1.237, 1.023, 0.740, 0.769, 0.775, 0.701, 0.721),
    ("H2,5H2,5", 0.4): (0.205, 0.366, 0.193, 0.183, 0.188, 0.183, 0.185, 0.181),
    ("C2,5H3,5", 0.4): (0.261, 0.633, 0.252, 0.254, 0.199, 0.208, 0.179, 0.163),
    ("H4,10H4,10", 0.4): (0.908, 2.085, 1.015, 0.590, 0.545, 0.563, 0.550, 0.570),
    ("H3,5C2,5H3,5", 0.4): (0.246, 1.082, 0.555, 0.401, 0.398, 0.367, 0.400, 0.393),
}
INBREAST = {
    "projection": (0.372, 0.413, 0.282, 0.576, 0.270, 0.268, 0.257, 0.259),
    "breast": (0.227, 0.401, 0.216, 0.577, 0.210, 0.255, 0.196, 0.218),
}
