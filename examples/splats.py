# SPDX-License-Identifier: MIT
"""Fits 2D Gaussians to a picture, from a hundred of them, with no limit on how many there will be.

Now and then it adds Gaussians where the picture is still wrong, and drops the faint ones. They and
Adam's moments change in place. The result goes to splats.ppm, beside the picture.
"""

import sys
from pathlib import Path

import torch
from gpuvec.torch import Parameters

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SIDE, ROUNDS, STEPS = (160, 12, 60) if DEVICE == "cuda" else (48, 6, 40)
AXIS = torch.linspace(-1, 1, SIDE, device=DEVICE)


def draw_picture() -> torch.Tensor:
    """A flower over stripes, as [y, x, colour]."""
    y, x = torch.meshgrid(AXIS, AXIS, indexing="ij")
    radius, angle = torch.hypot(x, y), torch.atan2(y, x)
    picture = torch.stack([0.1 + 0 * x, 0.3 + 0.15 * torch.sin(12 * (x + y)), 0.6 - 0.2 * y], -1)
    picture[radius < 0.55 + 0.25 * torch.cos(7 * angle)] = torch.tensor(
        [0.95, 0.4, 0.6], device=DEVICE
    )
    picture[radius < 0.18] = torch.tensor([1.0, 0.85, 0.1], device=DEVICE)
    return picture


def render(splats: Parameters) -> torch.Tensor:
    """Each Gaussian is the product of one along y and one along x."""
    distances = (AXIS - splats["place"][..., None]) / splats["log_size"][..., None].exp()
    along_y, along_x = torch.exp(-distances.square() / 2).unbind(1)
    return torch.einsum("ny,nxc->yxc", along_y, along_x[..., None] * splats["colour"][:, None])


def seeds(error: torch.Tensor, count: int, size: float) -> dict[str, torch.Tensor]:
    """New Gaussians, most of them where the error is large."""
    pixels = torch.multinomial(error.square().sum(-1).flatten(), count, replacement=True)
    y, x = pixels // SIDE, pixels % SIDE
    return {
        "place": torch.stack([AXIS[y], AXIS[x]], dim=1),
        "log_size": torch.full((count, 2), size, device=DEVICE).log(),
        "colour": 0.2 * error[y, x],
    }


def main() -> int:
    torch.manual_seed(0)
    picture = draw_picture()
    splats = Parameters(seeds(picture, 100, 0.15))
    optimizer = torch.optim.Adam(splats.parameters(), lr=0.005)
    errors = []
    for round_ in range(ROUNDS):
        if round_:
            with torch.no_grad():
                splats.keep(splats["colour"].abs().amax(1) > 0.01)
                splats.append(seeds(picture - render(splats), len(splats) // 2, 2 / SIDE))
        for _ in range(STEPS):
            loss = (render(splats) - picture).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        errors.append(loss.item())
        print(f"{len(splats)} Gaussians, mean squared error {errors[-1]:.5f}")

    both = torch.cat([picture, render(splats).detach()], dim=1).clamp(0, 1).mul(255).byte()
    Path("splats.ppm").write_bytes(
        b"P6 %d %d 255\n" % (2 * SIDE, SIDE) + both.cpu().numpy().tobytes()
    )
    right = errors[-1] < errors[0] / 5 and len(splats) > 300
    print(f"wrote splats.ppm: {'right' if right else 'WRONG'}")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
