site_name: recausal
site_description: Learn what users really like from biased logs, and say honestly how good a recommender is.
use_directory_urls: false # so that the built site opens from a folder, with no server
exclude_docs: |
  hooks.py
  __pycache__/
hooks:
  - docs/hooks.py

theme:
  name: material
  font: false # the default fonts come from another host
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [manual.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            separate_signature: true
            line_length: 10000 # the style sheet wraps signatures
            members_order: source
            # Private members, and those that take row numbers or assemble a report.
            filters: ["!^_", "!^score_", "!blocks$", "!^(measurement|caveat|row_label|categories|of)$"]
            docstring_section_style: list
            docstring_options: # one line may describe several arguments
              warn_unknown_params: false
              warn_missing_types: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Assumptions and limits: limits.md
  - Recommend:
      - Diagnose a log: diagnose.md
      - Train: training.md
      - Serve: serving.md
      - Update: update.md
      - Folders and Ray: scale.md
  - Judge:
      - Evaluate: evaluation.md
      - Models trained elsewhere: other-models.md
      - A new policy: offpolicy.md
      - Benchmark: benchmark.md
      - Simulated suite and loop: suite.md
  - Decide and explain:
      - Incentives: incentives.md
      - Explain and steer: explain.md
      - Fairness: fairness.md
      - Pace a session: cirs.md
      - Discover a graph: discover.md
  - Audit:
      - A ranker: audit.md
      - How that works: audit-methods.md
      - A language model: audit-llm.md
  - Methods:
      - Choosing a method: biases.md
      - Table of methods: method-table.md
      - Weighting and settings: methods.md
      - Causal graphs: causal-graphs.md
      - Backbones: backbones.md
      - When users change: shift.md
      - Counterfactual data: counterfactual-data.md
  - Reference:
      - Commands: commands.md
      - Python API: api.md
      - Input tables: data.md
      - File formats: formats.md
      - Leaderboard: leaderboard.md
      - Performance: performance.md
  - Develop:
      - Add a method: extending.md
      - Architecture: architecture.md
