import inspect

from tuner._common.errors import InputError


def strategies() -> None:
    """List the search strategies and their options."""
    from tuner.search.registry import STRATEGIES, options_model

    for name in STRATEGIES:
        try:
            summary = (inspect.getdoc(STRATEGIES[name]) or "").partition("\n")[0]
            fields = options_model(name).model_fields
        except InputError as error:
            summary, fields = str(error), {}
        print(f"{name}: {summary}")
        for option, field in fields.items():
            default = "(required)" if field.is_required() else field.default
            print(f"    {f'{option}: {default}':<18}{field.description or ''}".rstrip())
