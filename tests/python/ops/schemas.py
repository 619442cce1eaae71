"""Which ops the schema files declare, and in which forms."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).parents[3] / "oneflow" / "ops"


@dataclass
class Schema:
    """All overloads of one name together."""

    flags: set = field(default_factory=set)
    aliases: list = field(default_factory=list)
    takes_device: bool = False


def read():
    schemas = defaultdict(Schema)
    for path in sorted(FOLDER.glob("*.schema")):
        for name, signature, flags in re.findall(r"^(\w+)(\(.*)\|(.*)$", path.read_text(), re.M):
            schema = schemas[name]
            schema.takes_device |= "Options options" in signature
            for flag in flags.split():
                if flag.startswith("alias="):
                    schema.aliases += flag.removeprefix("alias=").split(",")
                else:
                    schema.flags.add(flag)
    return dict(schemas)


SCHEMAS = read()
