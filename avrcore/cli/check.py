from avrcore.cli.options import DeviceOption, RecipeArgument, SetOption
lazy from avrcore.assembly import assemble
lazy from avrcore.hardware import choose_device, memory_advice
lazy from avrcore.recipe import parse_overrides, resolve_recipe, to_toml


def check(recipe: RecipeArgument, settings: SetOption = None, device: DeviceOption = None) -> None:
    """Validate a recipe and print it in full. No data is touched."""
    # A login node may check a recipe for a GPU that it does not have.
    on_cpu = not (device or "").startswith("cuda") and choose_device(device).type == "cpu"
    resolved = resolve_recipe(recipe, parse_overrides(settings or []), on_cpu=on_cpu)
    with memory_advice("the model's widths"):
        assemble(resolved.recipe)
    if resolved.scaled_down:
        print("# Scaled down by [on_cpu]; --device cuda shows the full recipe.")
    print(to_toml(resolved), end="")
