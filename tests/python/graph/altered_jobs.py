"""Loads and runs golden jobs with a few fields changed: `altered_jobs.py FIRST_SEED COUNT`.

Each seed is printed first, so the last line names the job that ended the process.
"""

import math
import pickle
import random
import sys
import zipfile
import zlib

from golden_cases import ARCHIVE, numbers

import oneflow as flow
from oneflow import _C

# From oneflow/graph/job.proto: for each field that is more than one number, what it holds.
PACKED = "packed"
OPERAND = {2: PACKED, 3: PACKED}
NODE = {2: PACKED, 5: OPERAND, 6: OPERAND, 7: {}}
JOB = {1: {}, 2: NODE, 3: OPERAND, 4: OPERAND, 5: {2: OPERAND}, 6: {}, 7: OPERAND}
EXTREMES = (0, 1, 2, 3, 64, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1)
# A sound job may be too large or too long for a test.
MOST_ELEMENTS = 1 << 20


def varint(number):
    data = bytearray()
    while number > 127:
        data.append(number & 127 | 128)
        number >>= 7
    return bytes([*data, number])


def read_varint(data, at):
    number = shift = 0
    while data[at] > 127:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def decode(data, schema):
    """A message as a list of [field, value]. A packed list is one whose fields are None."""
    fields, at = [], 0
    while at < len(data):
        key, at = read_varint(data, at)
        if schema == PACKED:
            fields.append([None, key])
        elif key & 7 == 5:
            at += 4
        else:
            value, at = read_varint(data, at)
            if key & 7 == 2:
                value, at = data[at : at + value], at + value
                value = decode(value, schema[key >> 3]) if key >> 3 in schema else value
            fields.append([key >> 3, value])
    return fields


def encode(fields):
    parts = []
    for field, value in fields:
        if isinstance(value, int):
            parts += [b"" if field is None else varint(field << 3), varint(value)]
        else:
            data = value if isinstance(value, bytes) else encode(value)
            parts += [varint(field << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


def opened(saved):
    return decode(dict(decode(saved, {}))[3], JOB)


def sealed(job):
    data = encode(job)
    checksum = bytes([2 << 3 | 5]) + zlib.crc32(data).to_bytes(4, "little")
    return encode([[1, 1]]) + checksum + encode([[3, data]])


def golden_jobs():
    with zipfile.ZipFile(ARCHIVE) as archive:
        files = {path: archive.read(path) for path in archive.namelist()}
    return {
        path: data if path.endswith(".job") else pickle.loads(data)["exe_plan"][0]
        for path, data in files.items()
    }


def alter(job, chance):
    nodes = [value for field, value in job if field == 2]
    # By op, or most changes would fall on copies.
    op = chance.choice(sorted({dict(node)[1] for node in nodes}))
    node = chance.choice([node for node in nodes if dict(node)[1] == op])
    for _ in range(chance.choice([1, 1, 2, 3])):
        alter_field(node if chance.random() < 0.9 else job, job, nodes, chance)


def alter_field(message, job, nodes, chance):
    while True:
        index = chance.randrange(len(message))
        field, value = message[index]
        if not isinstance(value, list) or not value or chance.random() < 0.1:
            break
        message = value
    how = chance.random()
    if how > 0.96:
        # Stretches that are computed again for backward.
        for node in nodes:
            node += [[9, int(chance.random() < 0.4)], [10, chance.choice([0, 1, 1, 1, 2])]]
    elif how < 0.06 and len(message) > 1:
        del message[index]
    elif how < 0.12:
        message.insert(index, [field, value])
    elif how < 0.25 and field is not None:
        # Fields that are 0 are not stored: an offset, a dtype, a section, a segment.
        message.append([chance.choice([1, 3, 4, 5, 8, 9, 10]), chance.choice(EXTREMES[:6])])
    elif isinstance(value, int):
        near = max(0, value + chance.choice([-4, -2, -1, 1, 2, 4])) % 2**64
        message[index] = [field, near if how < 0.7 else chance.choice(EXTREMES)]
    else:
        peers = job if message is job else chance.choice(nodes)
        kin = [each for number, each in peers if number == field and type(each) is type(value)]
        message[index] = [field, chance.choice(kin or [value])]


def states_of(job):
    """A tensor for each state of a job as it was saved, and one to spare."""
    dtypes = {8: flow.float32, 9: flow.float64}
    operands = [dict(dict(state)[2]) for field, state in job if field == 5]
    return [
        numbers([size for _, size in operand.get(2, [])]).to(dtypes[operand[5]])
        for operand in operands
    ] + [numbers(())]


def run(saved, states):
    """Whether the job loaded. An op may refuse its values, as it may eagerly."""
    try:
        plan = _C._load_plan(saved, _C._Workspace(), lambda index, _: states[index % len(states)])
    except ValueError:
        return False
    inputs = plan.boundary()[0]
    batches = dict(opened(saved)).get(8, 1)
    shapes = [each[1] for node in plan.nodes(False) for each in (*node[4], *node[5]) if each]
    shapes += [each[1] for each in inputs]
    if max(map(math.prod, shapes), default=1) * batches > MOST_ELEMENTS or batches > 64:
        return True
    tensors = [
        numbers((shape[0] * batches, *shape[1:]) if shape else ()).to(dtype)
        for _, shape, dtype in inputs
    ]
    try:
        plan.run(tensors)
    except (RuntimeError, IndexError, ValueError):
        pass
    return True


def main(first, count):
    flow.set_num_threads(1)
    jobs = list(golden_jobs().values())
    loaded = 0
    for seed in range(first, first + count):
        print(seed, flush=True)
        chance = random.Random(seed)
        job = opened(chance.choice(jobs))
        states = states_of(job)
        alter(job, chance)
        loaded += run(sealed(job), states)
    print("loaded", loaded)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
