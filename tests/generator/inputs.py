"""Arguments for generated programs: small whole numbers, so that arithmetic is exact and both
sides take the same branches, in every kind of layout and sharing."""

import torch

DTYPES = [torch.float32] * 8 + [torch.float64, torch.int64, torch.int32, torch.float16, torch.bool]


def whole_numbers(random, shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(random.getrandbits(32))
    return torch.randint(-3, 4, tuple(shape), generator=generator).to(dtype)


def random_shape(random):
    rank = random.choice([0, 1, 2, 2, 2, 3, 3, 4, 4, 4, 4, 5])
    sizes = [1, 2, 2, 3, 3, 4] + [9, 17] * (rank < 3)
    if rank == 2 and random.random() < 0.4:
        return [random.choice(sizes)] * 2
    return [random.choice(sizes) for _ in range(rank)]


def laid_out(random, shape, dtype):
    """Contiguous, channels-last, permuted, with gaps, or expanded."""
    rank, kind = len(shape), random.randrange(10)
    if kind < 4 or rank == 0:
        return whole_numbers(random, shape, dtype)
    order = list(range(rank))
    if kind < 7 and rank >= 4:
        order = [0, *range(2, rank), 1]
    elif kind < 9:
        random.shuffle(order)
    sizes, dim = list(shape), random.randrange(rank)
    sizes[dim] = {8: 2 * shape[dim], 9: random.choice([1, shape[dim] + 1])}.get(kind, shape[dim])
    base = whole_numbers(random, [sizes[d] for d in order], dtype)
    tensor = base.permute([order.index(d) for d in range(rank)])
    if kind == 8:
        return tensor[(slice(None),) * dim + (slice(None, None, 2),)]
    return tensor.narrow(dim, 0, min(sizes[dim], shape[dim])).expand(shape)


def alias_of(random, tensor):
    """Of the same shape: itself, a second view of it, or its transpose."""
    if tensor.dim() >= 2 and tensor.size(-1) == tensor.size(-2) and random.random() < 0.5:
        return tensor.transpose(-1, -2)
    return random.choice([tensor, tensor.detach()])


def arguments(random, shapes, plain=False):
    """Tensors of these shapes, an int and a bool. `plain` ones are float32 and share nothing."""
    dtype = torch.float32 if plain else random.choice(DTYPES)
    tensors = []
    for shape in shapes:
        peers = [t for t in tensors if list(t.shape) == shape]
        rows = [t for t in tensors if t.dim() and list(t.shape[1:]) == shape]
        if plain:
            tensors.append(whole_numbers(random, shape))
        elif peers and random.random() < 0.35:
            tensors.append(alias_of(random, random.choice(peers)))
        elif rows and random.random() < 0.35:
            tensors.append(random.choice(rows)[-1])
        else:
            own = dtype if random.random() < 0.85 else random.choice(DTYPES)
            tensors.append(laid_out(random, shape, own))
    return (*tensors, random.randrange(4), random.random() < 0.5)
