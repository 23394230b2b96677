"""Seeded random JSON schemas, in the shapes that pydantic, zod and people write."""

import random

NAMES = ["id", "name", "tags", "kind", "size", "when", "Größe", "a-b"]
PATTERNS = [r"^[a-f]{2,4}$", r"^\d{3}-[A-Z]$", r"^(ab|c)+$", r"^x", r"\.py$", r"^[é-ü]{2}$"]
FORMATS = ["date", "time", "date-time", "uuid", "ipv4", "colour"]


def scalar(draw):
    least = draw.randint(-20, 20)
    most = least + draw.randint(2, 300)
    return draw.choice(
        [
            {"type": "string"},
            {"type": "string", "minLength": draw.randint(0, 3), "maxLength": draw.randint(3, 9)},
            {"type": "string", "minLength": 1},
            {"type": "string", "pattern": draw.choice(PATTERNS)},
            {"type": "string", "format": draw.choice(FORMATS)},
            {"type": "integer"},
            {"type": "integer", "minimum": least + 0.5, "exclusiveMaximum": most},
            {"type": "integer", "minimum": 0, "maximum": 90, "multipleOf": draw.randint(2, 9)},
            {"type": "number"},
            {"type": "number", "exclusiveMinimum": least / 4, "maximum": most / 2},
            {"type": ["boolean", "null"]},
            {"type": "string", "enum": ["red", 'a "b"', "7", 7, "né"]},
            {"enum": [1, 2.5, None, "x", [1], {"a": 1}]},
            {"const": draw.choice(["on", 0, None, False])},
            {"allOf": [{"type": "number", "minimum": least}, {"type": "integer"}], "maximum": most},
        ]
    )


def record(draw, depth, definitions):
    names = draw.sample(NAMES, draw.randint(1, 3))
    return {
        "type": "object",
        "title": "Record",
        "properties": {name: value(draw, depth - 1, definitions) for name in names},
        "required": draw.sample(names, draw.randint(0, len(names))),
    } | draw.choice([{}, {"additionalProperties": False}])


def tagged(draw, depth, definitions, tag):
    branch = record(draw, depth, definitions)
    branch["properties"]["type"] = {"const": tag}
    branch["required"].append("type")
    return branch


def reference(draw, depth, definitions):
    name = f"Node{len(definitions)}"
    definitions[name] = None
    node = record(draw, depth, definitions)
    node["properties"]["next"] = {"anyOf": [{"$ref": f"#/$defs/{name}"}, {"type": "null"}]}
    definitions[name] = node
    return {"$ref": f"#/$defs/{name}", "description": "A list"}


def value(draw, depth, definitions):
    def inner():
        return value(draw, depth - 1, definitions)

    if depth <= 0:
        return scalar(draw)
    return draw.choice(
        [
            lambda: scalar(draw),
            lambda: record(draw, depth, definitions),
            lambda: reference(draw, depth, definitions),
            lambda: {"type": "array", "items": inner(), "minItems": 1, "maxItems": 3},
            lambda: {"type": "array", "prefixItems": [inner(), inner()], "items": False},
            lambda: {"type": "object", "additionalProperties": inner(), "maxProperties": 2},
            lambda: {"anyOf": [inner(), {"type": "null"}], "default": None},
            lambda: {"oneOf": [tagged(draw, depth, definitions, tag) for tag in "ab"]},
            lambda: {"allOf": [tagged(draw, depth, definitions, "a"), {"required": ["type"]}]},
        ]
    )()


def random_schema(seed, is_object=False):
    draw, definitions = random.Random(seed), {}
    schema = (record if is_object else value)(draw, 2, definitions)
    return schema | ({"$defs": definitions} if definitions else {})
