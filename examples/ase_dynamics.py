"""Molecular dynamics in ASE, with the forces of a saved TorchScript model and no PyTorch.

    python ase_dynamics.py ani.pt [--steps 1000]

The model takes species and positions with a batch dim, as TorchANI's do, and gives the energy and
the forces in hartree and ångström. `ani` in benchmarks/potential_models.py makes such a model.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.calculator import Calculator, all_changes
from ase.md.verlet import VelocityVerlet

import tvmlite

SPECIES = ["H", "C", "N", "O"]


class ModelCalculator(Calculator):  # type: ignore[misc]
    implemented_properties = ("energy", "forces")

    def __init__(self, path: str, dtype: str = "float64") -> None:
        super().__init__()
        self.model, self.dtype = tvmlite.load(path), dtype

    def calculate(
        self, atoms: Any = None, properties: Any = None, system_changes: Sequence[str] = all_changes
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        species = np.array([[SPECIES.index(symbol) for symbol in self.atoms.symbols]])
        energy, forces = self.model(species, self.atoms.positions[None].astype(self.dtype))
        self.results = {
            "energy": energy.item() * units.Hartree,
            "forces": forces[0] * units.Hartree,
        }


def warm_ethanol(kelvin: float = 300) -> Atoms:
    atoms = molecule("CH3CH2OH")
    spread = np.sqrt(units.kB * kelvin * atoms.get_masses())[:, None]
    atoms.set_momenta(np.random.default_rng(0).normal(size=(len(atoms), 3)) * spread)
    return atoms


def energies(atoms: Atoms, steps: int, femtoseconds: float = 0.25) -> Iterator[tuple[float, float]]:
    """The potential and the kinetic energy at each step, in electronvolts."""
    for _ in VelocityVerlet(atoms, femtoseconds * units.fs).irun(steps):
        yield atoms.get_potential_energy(), atoms.get_kinetic_energy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--dtype", default="float64", help="the one that the model was saved in")
    options = parser.parse_args()
    atoms = warm_ethanol()
    atoms.calc = ModelCalculator(options.model, options.dtype)
    print(f"{'step':>6} {'potential':>14} {'kinetic':>10} {'total':>14}")
    for step, (potential, kinetic) in enumerate(energies(atoms, options.steps)):
        if step % 10 == 0:
            print(f"{step:6} {potential:14.6f} {kinetic:10.6f} {potential + kinetic:14.6f}")


if __name__ == "__main__":
    main()
