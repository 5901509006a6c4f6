"""Two real interatomic potentials as TorchScript, and atoms to give them."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

CUTOFF = 5.0
ELEMENTS = [1, 6, 7, 8]


def atoms(count: int, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Indices into ELEMENTS, and positions in ångström at the density of a liquid.

    Each seed shakes the same atoms differently, so that they gain and lose neighbours.
    """
    side = int(np.ceil(count ** (1 / 3)))
    lattice = np.indices((side,) * 3).reshape(3, -1).T[:count] * 2.15
    positions = lattice + np.random.default_rng(seed).uniform(-0.45, 0.45, (count, 3))
    return torch.tensor([0, 1, 0, 3, 0, 2]).repeat(count)[:count], torch.from_numpy(positions)


class Forces(nn.Module):
    """The wrapper that OpenMM and LAMMPS put around a TorchANI model."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, species: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        energy = self.model((species, positions.requires_grad_(True)))[1]
        slope = torch.autograd.grad([energy.sum()], [positions])[0]
        assert slope is not None
        return energy, -slope


def ani(dtype: torch.dtype) -> torch.jit.ScriptModule:
    """One network of ANI-1x, with the trained weights that torchani 2.2 ships."""
    import torchani
    from torchani import neurochem

    folder = Path(torchani.__file__).parent / "resources" / "ani-1x_8x"
    constants = neurochem.Constants(folder / "rHCNO-5.2R_16-3.5A_a4-8.params")
    model = torchani.nn.Sequential(
        torchani.AEVComputer(**constants),
        neurochem.load_model(constants.species, folder / "train0" / "networks"),
        neurochem.load_sae(folder / "sae_linfit.dat"),
    )
    return torch.jit.script(Forces(model.to(dtype)).eval())


def ani_arguments(count: int, dtype: torch.dtype, seed: int = 0) -> tuple[Tensor, Tensor]:
    species, positions = atoms(count, seed)
    return species[None], positions[None].to(dtype)


def mace(dtype: torch.dtype) -> torch.jit.ScriptModule:
    """A MACE of two layers with 32 channels of scalars and vectors, and seeded weights."""
    with torch.serialization.safe_globals([slice]):
        from e3nn import o3
        from e3nn.util import jit
    from mace import modules

    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    torch.manual_seed(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = modules.ScaleShiftMACE(
                r_max=CUTOFF,
                num_bessel=8,
                num_polynomial_cutoff=5,
                max_ell=3,
                interaction_cls=modules.RealAgnosticResidualInteractionBlock,
                interaction_cls_first=modules.RealAgnosticInteractionBlock,
                num_interactions=2,
                num_elements=len(ELEMENTS),
                hidden_irreps=o3.Irreps("32x0e + 32x1o"),
                MLP_irreps=o3.Irreps("16x0e"),
                atomic_energies=np.array([-0.5, -37.8, -54.6, -75.0]),
                avg_num_neighbors=20.0,
                atomic_numbers=ELEMENTS,
                correlation=3,
                gate=nn.functional.silu,
                atomic_inter_scale=1.0,
                atomic_inter_shift=0.0,
            )
            return jit.compile(model.eval())
    finally:
        torch.set_default_dtype(previous)


def mace_arguments(count: int, dtype: torch.dtype, seed: int = 0) -> tuple[dict[str, Tensor]]:
    species, positions = atoms(count, seed)
    is_near = (torch.cdist(positions, positions) < CUTOFF) & ~torch.eye(count, dtype=torch.bool)
    edges = is_near.nonzero().t().contiguous()
    graph = {
        "positions": positions.to(dtype),
        "node_attrs": nn.functional.one_hot(species, len(ELEMENTS)).to(dtype),
        "edge_index": edges,
        "shifts": torch.zeros(edges.size(1), 3, dtype=dtype),
        "unit_shifts": torch.zeros(edges.size(1), 3, dtype=dtype),
        "cell": torch.eye(3, dtype=dtype) * 100,
        "batch": torch.zeros(count, dtype=torch.int64),
        "ptr": torch.tensor([0, count]),
    }
    return (graph,)
