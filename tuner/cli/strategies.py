import inspect

from tuner._common.errors import InputError


def strategies() -> None:
    """List the search strategies and their options."""
    from tuner.search.registry import get_strategy, options_model, strategy_names

    for name in strategy_names():
        try:
            summary = (inspect.getdoc(get_strategy(name)) or "").partition("\n")[0]
            fields = options_model(name).model_fields
        except InputError as error:
            summary, fields = str(error), {}
        print(f"{name}: {summary}")
        for option, field in fields.items():
            default = "(required)" if field.is_required() else field.default
            print(f"    {f'{option}: {default}':<18}{field.description or ''}".rstrip())
