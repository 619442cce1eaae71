site_name: OneFlow
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# It makes the home page from README.md, and the pages of the API reference from docstrings.
hooks: [tools/manual/hooks.py]
watch: [README.md]

theme:
  name: material
  font: false
  icon:
    logo: material/graph-outline
  features: [navigation.footer, navigation.sections, navigation.tabs, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra:
  generator: false
extra_css: [manual.css]

plugins:
  - search: {separator: '[\s\-,.()]+'}

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

nav:
  - Start:
      - OneFlow: index.md
      - install.md
      - tutorial.md
      - From PyTorch: [pytorch.md, mock_torch.md, differences.md, coverage.md]
  - Guide:
      - Eager mode: [training.md, data.md, checkpoints.md, autograd.md, math.md]
      - Scaling up: [graphs.md, distributed.md, global_tensors.md, cuda.md, settings.md, limits.md]
      - Speed: [profiler.md, performance.md]
  - API reference: [Overview: reference.md]
  - Internals: [architecture.md, development.md]
