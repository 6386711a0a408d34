"""The built-in families' names on the command line, and the library's messages in those terms."""

import re
import shlex
from typing import Any

AUTO = "auto"
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "columns": ("Columns", {}),
    "gaussian": ("Gaussian", {}),
    **{f"gaussian-{kind}": ("Gaussian", {"covariance": kind}) for kind in ("tied", "diagonal", "spherical")},
    "gaussian-mixture": ("GaussianMixture", {}),
    "student-t": ("StudentT", {"covariance": "diagonal"}),
    "student-t-full": ("StudentT", {"covariance": "full"}),
    **{name.lower(): (name, {}) for name in ("Laplace", "Cauchy", "Uniform", "Gamma", "LogNormal")},
    **{
        name.lower(): (name, {})
        for name in ("Bernoulli", "Categorical", "Multinomial", "Poisson", "Histogram")
    },
}

_BY_CLASS = {name: short for short, (name, _) in reversed(FAMILIES.items())} | {"AutoClassifier": AUTO}
_OPTIONS = "inference|sampler|target_accept|draws|tune|chains|max_iter|prior_weight|objective|cv"
_METHOD = r"pb\.(?:Posterior|PosteriorMode|ML|Discriminative)"


def _model(match: re.Match[str]) -> str:
    name = _BY_CLASS[match[1]]
    return f"--model {variant if (variant := f'{name}-{match[2]}') in FAMILIES else name}"


def _options(words: str) -> str:
    return re.sub(rf"\b({_OPTIONS})\b", lambda match: "--" + match[1].replace("_", "-"), words)


_REWRITES: list[tuple[str, Any]] = [
    (r"calibrate=True \(--calibrate\)|calibrate=True", "--calibrate"),
    (r"load\(\.\.\., .*?\) or |include_data=True or ", ""),
    (r",? or pass a splitter such as .*?\.$", "."),
    (r"Pass [^.]*pb\.\w+\([^()]*\) to fix \w+\.", ""),
    (r"""(inference=["']\w+["'] or )["'](\w+)["']""", r"\1\2"),
    (
        r"pb\.Columns\(\{'(.*?)': pb\.Categorical\(\)\}\)",
        lambda m: f"--column {shlex.quote(m[1])}=categorical",
    ),
    (r"Give it a threshold, as in pb\.Bernoulli\(.*?\), or use", "Use"),
    (r'convert (it|the column) with astype\("category"\)', "add --column NAME=categorical"),
    ("make it NaN", "leave it empty"),
    (r"(?<=with )pb\.Columns(?!\()", "--column NAME=FAMILY"),
    (r"pb\.Columns(?= [a-z]+s )", "--column"),
    (r'(pb\.Gaussian\("\w+"\) or )"(\w+)"', r"\1--model gaussian-\2"),
    (rf'pb\.({"|".join(_BY_CLASS)})\b(?:\((?:(?:covariance=)?["\'](\w+)["\'])?\))?(?!\()', _model),
    (r"(?<=but )--model(?= \S+ takes)", "the family"),
    (rf"{_METHOD}\(([^()]+)\)", r"\1"),
    (rf"(?<=Raise )((?:(?:{_OPTIONS})(?: and | or )?)+)(?: in {_METHOD}\(\))?", lambda m: _options(m[1])),
    (rf"""(?<![\w-])({_OPTIONS})=(["']?)([\w.]*\w)\2""", lambda m: f"{_options(m[1])} {m[3]}"),
    (rf"^({_OPTIONS})(?= must )", lambda m: _options(m[1])),
]


def in_options(message: str) -> str:
    """A message of the library, with an option wherever it asks for Python that has one.

    >>> in_options('Use pb.Gaussian("tied"), or inference="mode".')
    'Use --model gaussian-tied, or --inference mode.'
    """
    for pattern, replacement in _REWRITES:
        message = re.sub(pattern, replacement, message)
    return message.rstrip()
