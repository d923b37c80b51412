site_name: mtlcvx
site_description: Convex multi-task learning with exact formulations, fast solvers and certified answers
use_directory_urls: false # The built site then also works when opened from files.

theme:
  name: material
  font: false # No web fonts: the site makes no request to another host.
  palette:
    primary: blue grey
    accent: blue
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - toc.follow

extra_css:
  - theme/extra.css
hooks:
  - docs/theme/mathml.py
exclude_docs: |
  *.py
  __pycache__/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., reference]
          options:
            docstring_style: null
            extensions: [docs/theme/docstrings.py]
            heading_level: 3
            line_length: 88
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
            filters: ["!^_"]

markdown_extensions:
  - admonition
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

nav:
  - Home: index.md
  - getting-started.md
  - course.md
  - Models:
      - models.md
      - kernels.md
      - peers.md
  - Analysing data:
      - command-line.md
      - estimators.md
      - tables.md
      - model-selection.md
      - pictures.md
      - datasets.md
  - Solving and checking:
      - solvers.md
      - reference.md
      - checking.md
      - prototyping.md
      - performance.md
  - The papers:
      - papers-algorithms.md
      - reproduction-mtrl.md
      - reproduction-asap.md
  - Internals:
      - architecture.md
      - api.md
