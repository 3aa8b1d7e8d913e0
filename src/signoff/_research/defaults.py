"""Default settings for a repository that is laid out like autoresearch, so that it needs none."""

from collections.abc import Collection

from signoff._core.research_config import ResearchConfig

_DEFAULTS = {
    "measure": "python train.py",
    "metric": "val_bpb",
    "edit": ("train.py",),
    "data": ("~/.cache/autoresearch", "~/.cache/huggingface/hub"),
}


def is_autoresearch(settings: ResearchConfig, paths: Collection[str]) -> bool:
    return "prepare.py" in paths and "train.py" in paths and settings.metric in (None, "val_bpb")


def with_defaults(settings: ResearchConfig, paths: Collection[str]) -> ResearchConfig:
    if not is_autoresearch(settings, paths):
        return settings
    return settings._with(**{k: v for k, v in _DEFAULTS.items() if k not in settings.model_fields_set})
