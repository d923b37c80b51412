"""The commands and their options. Nothing heavy is imported, so that --help is quick."""

from argparse import ArgumentParser


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="mtlcvx", description="Convex multi-task learning.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    demo = commands.add_parser("demo", help="fit both papers' models to handwritten digits")
    demo.add_argument("--seed", type=int, default=0, help="how the images are dealt out")
    demo.add_argument("--traceback", action="store_true")
    return top
