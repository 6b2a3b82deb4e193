site_name: stream_clf
use_directory_urls: false # so the site also opens from the disk
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false }
            filters: ["!^_", "!^headlines$"]
            heading_level: 3
            members_order: source
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
nav:
  - index.md
  - Guides:
      - guides/risk-table.md
      - guides/tagging.md
      - guides/text.md
      - guides/live-stream.md
      - guides/larger-than-memory.md
      - guides/dask-cluster.md
  - Reading data: [data.md, files.md, tables.md, csv.md]
  - Fitting: [models.md, solvers.md, trees.md, additive.md, steps.md, streams.md, clusters.md]
  - Judging and using: [metrics.md, selection.md, drift.md, serving.md, export.md]
  - Interfaces: [command-line.md, api.md, file-formats.md]
  - The project: [performance.md, architecture.md]
