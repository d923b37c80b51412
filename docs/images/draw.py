"""Redraw the images of pictures.md by running its examples: python docs/images/draw.py"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

here = Path(__file__).parent
page = (here.parent / "pictures.md").read_text()
exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
for number, name in zip(plt.get_fignums(), re.findall(r"\(images/(.*?)\)", page), strict=True):
    plt.figure(number).savefig(here / name, dpi=75)
