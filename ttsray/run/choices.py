"""Settings that a recipe leaves to the device or to another section. A dataset keeps the device's first choice."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ttsray.recipes.recipe import Recipe
from ttsray.run import gpu
from ttsray.run.pool import PoolRequest
from ttsray.run.workers import Workers


def with_choices(recipe: Recipe, stored: Mapping[str, Any], request: PoolRequest, workers: Workers) -> Recipe:
    @functools.cache
    def has_gpu() -> bool:
        if request.device != "auto":
            return request.device == "cuda"
        if workers.on_cluster:
            from ttsray.run.ray.pool import has_usable_gpu

            return has_usable_gpu(request, workers)
        return gpu.is_usable_here()

    sections, chosen_models = dict(recipe.sections), set(recipe.chosen_models)
    parts = [section.part for section in sections.values()]
    followers = [name for name, section in sections.items() if section.part.from_others(parts)]
    for name, section in recipe.sections.items():
        choice = section.part.for_device(False)
        if name in followers or not choice:
            continue
        before = stored.get(name) or {}
        if before.get("kind") == section.kind and choice.keys() <= before.keys():
            choice = {key: before[key] for key in choice}
        elif choice != section.part.for_device(True):
            choice = section.part.for_device(has_gpu())
            device = "a GPU" if has_gpu() else "CPUs"
            for key, value in choice.items():
                workers.notice(f"{name}.{key} is {value}, the choice for {device}. Reruns of this dataset keep it.")
        sections[name] = replace(section, settings={**section.settings, **choice})
        if "model" in choice:
            chosen_models.add(name)
    for name in followers:
        choice = sections[name].part.from_others([section.part for section in sections.values()])
        sections[name] = replace(sections[name], settings={**sections[name].settings, **choice})
        # It must look for the model as the part that it follows does.
        chosen = [section.settings.get("model") for other, section in sections.items() if other in chosen_models]
        if choice.get("model") in chosen:
            chosen_models.add(name)
    return replace(recipe, sections=sections, chosen_models=frozenset(chosen_models))
