import ast
import inspect

import worldforge_host
import worldforge_host.reading
import worldforge_host.testing


def public_definitions():
    for module in (worldforge_host, worldforge_host.reading, worldforge_host.testing):
        for value in (getattr(module, name) for name in module.__all__):
            for part in getattr(value, "__mro__", [value]):
                is_ours = getattr(part, "__module__", "").startswith(("worldforge", "event_store"))
                if is_ours and (inspect.isclass(part) or inspect.isfunction(part)):
                    yield ast.parse(inspect.getsource(part)).body[0]


def test_every_public_class_method_and_property_has_a_docstring():
    missing = [
        f"{definition.name}.{node.name}"
        for definition in public_definitions()
        for node in [definition, *(definition.body if isinstance(definition, ast.ClassDef) else ())]
        if isinstance(node, ast.ClassDef | ast.FunctionDef)
        and not node.name.startswith("_")
        and not ast.get_docstring(node)
    ]
    assert missing == []
