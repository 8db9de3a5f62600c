"""Fit a picture with 2D Gaussians, through one autograd.Function that has two outputs and its own backward.

python examples/fit_splats.py [PICTURE] [--out splats.png]

It needs Pillow: pip install "rushlight[vision]".
"""

import argparse
import math

import numpy as np
from PIL import Image, ImageDraw

import rushlight as torch

MAX_ALPHA = 0.999


class Rasterize(torch.autograd.Function):
    """Composite Gaussians front to back, the first in front. Gives the image [pixels, 3] and its alpha [pixels].

    A conic (a, b, c) is an inverse covariance: the Gaussian at offset (x, y) is exp(-(a x^2 + 2 b x y + c y^2) / 2).
    """

    @staticmethod
    def forward(ctx, means, conics, colours, opacities, pixels):
        x, y = pixels[:, 0] - means[:, :1], pixels[:, 1] - means[:, 1:]  # [splats, pixels]
        a, b, c = conics.T.unsqueeze(2)
        gaussians = (-0.5 * (a * x * x + c * y * y) - b * x * y).exp()
        alphas = (opacities.unsqueeze(1) * gaussians).clamp(max=MAX_ALPHA)
        behind = (1 - alphas).cumprod(0)  # the light that is left after each splat
        reaching = behind / (1 - alphas)
        ctx.save_for_backward(x, y, conics, colours, gaussians, alphas, reaching, behind[-1])
        return (alphas * reaching).T @ colours, 1 - behind[-1]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad_image, grad_alpha):
        x, y, conics, colours, gaussians, alphas, reaching, left = ctx.saved_tensors
        weights = alphas * reaching
        worth = colours @ grad_image.T  # of one unit of each splat's weight
        # A splat adds its own colour, and dims all that lies behind it.
        shown = weights * worth
        dimmed = shown.sum(0) - shown.cumsum(0) - left * grad_alpha
        grad_alphas = torch.where(alphas < MAX_ALPHA, reaching * worth - dimmed / (1 - alphas), 0)
        grad_exponents = grad_alphas * alphas
        along_x, along_y = grad_exponents * x, grad_exponents * y
        a, b, c = conics.T
        sum_x, sum_y = along_x.sum(1), along_y.sum(1)
        grad_means = torch.stack([a * sum_x + b * sum_y, b * sum_x + c * sum_y], 1)
        grad_conics = -torch.stack([(along_x * x).sum(1) / 2, (along_x * y).sum(1), (along_y * y).sum(1) / 2], 1)
        return grad_means, grad_conics, weights @ grad_image, (grad_alphas * gaussians).sum(1), None


class Splats(torch.nn.Module):
    """Gaussians over a background. Each starts at a random pixel, in that pixel's colour."""

    def __init__(self, count, pixels, target):
        super().__init__()
        chosen = torch.randint(len(pixels), (count,))
        self.means = torch.nn.Parameter(pixels[chosen])
        self.log_scales = torch.nn.Parameter(torch.full((count, 2), math.log(1 / math.sqrt(count))))
        self.angles = torch.nn.Parameter(torch.rand(count) * math.pi)
        self.colours = torch.nn.Parameter(target[chosen])
        self.opacity_logits = torch.nn.Parameter(torch.zeros(count))
        self.background = torch.nn.Parameter(target.mean(0))

    def forward(self, pixels):
        along, across = (-2 * self.log_scales).exp().T
        cos, sin = self.angles.cos(), self.angles.sin()
        conics = torch.stack(
            [along * cos**2 + across * sin**2, (along - across) * cos * sin, along * sin**2 + across * cos**2], 1
        )
        image, alpha = Rasterize.apply(self.means, conics, self.colours, self.opacity_logits.sigmoid(), pixels)
        return image + (1 - alpha).unsqueeze(1) * self.background


def draw_lighthouse():
    picture = Image.new("RGB", (256, 256), "#1d2b53")
    draw = ImageDraw.Draw(picture)
    draw.ellipse((24, 24, 84, 84), "#fff1e8")
    draw.polygon([(150, 76), (256, 40), (256, 112)], "#ffec27")
    draw.rectangle((0, 200, 256, 256), "#29adff")
    draw.polygon([(134, 64), (166, 64), (180, 216), (120, 216)], "#ff004d")
    draw.polygon([(129, 120), (171, 120), (175, 160), (125, 160)], "#fff1e8")
    return picture


def pixel_centres(width, height):
    """(x, y) of each pixel, row by row. The longer side spans -1 to 1."""
    index = torch.arange(width * height)
    return torch.stack([2 * (index % width) + 1 - width, 2 * (index // width) + 1 - height], 1) / max(width, height)


def fit(picture, count, steps, eager=False):
    """The fitted picture and its PSNR in decibels."""
    target = torch.from_numpy(np.array(picture)).reshape(-1, 3) / 255
    pixels = pixel_centres(*picture.size)
    splats = Splats(count, pixels, target)
    optimizer = torch.optim.Adam(splats.parameters(), lr=0.02)

    def step():
        optimizer.zero_grad()
        loss = (splats(pixels) - target).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    run = step if eager else torch.compile(step)
    for done in range(steps):
        loss = run()
        if done % 50 == 0:
            print(f"step {done} PSNR {-10 * loss.log10().item():.2f} dB")
    with torch.no_grad():
        fitted = splats(pixels).clamp(0, 1)
    levels = (fitted * 255).round().to(torch.uint8).reshape(picture.height, picture.width, 3)
    return Image.fromarray(levels.numpy()), -10 * (fitted - target).square().mean().log10().item()


def main(argv=None):
    parser = argparse.ArgumentParser(description=str(__doc__).splitlines()[0])
    parser.add_argument("picture", nargs="?", help="a picture file; by default the example draws a lighthouse")
    parser.add_argument("--out", default="splats.png", help="the PNG to write")
    parser.add_argument("--size", type=int, default=64, help="the picture is shrunk to at most this many pixels a side")
    parser.add_argument("--splats", type=int, default=100)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--eager", action="store_true", help="do not compile the step")
    options = parser.parse_args(argv)
    if min(options.size, options.splats) < 1:
        parser.error("--size and --splats must be positive")
    try:
        with Image.open(options.picture) if options.picture else draw_lighthouse() as source:
            picture = source.convert("RGB")
    except OSError as error:
        parser.error(f"cannot read the picture: {error}")
    picture.thumbnail((options.size, options.size))
    torch.manual_seed(0)
    fitted, psnr = fit(picture, options.splats, options.steps, options.eager)
    fitted.save(options.out, "PNG")
    print(f"final PSNR {psnr:.2f} dB; saved {options.out}")


if __name__ == "__main__":
    main()
