site_name: streams
site_description: Reproducible labeled and unlabeled batches for semi-supervised learning
theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]
hooks: [scripts/manual_hooks.py]
markdown_extensions:
  - pymdownx.highlight: {noclasses: true, pygments_lang_class: true}
  - pymdownx.superfences
nav:
  - Home: index.md
  - guide.md
  - Recipes:
      - All recipes: recipes/index.md
      - recipes/fixmatch.md
      - recipes/mean-teacher.md
      - recipes/paws.md
      - recipes/gan.md
      - recipes/imagenet.md
      - recipes/unimatch.md
      - recipes/coco.md
      - recipes/ssl4mis.md
      - recipes/volumes.md
      - recipes/scarf.md
      - recipes/uda.md
      - recipes/scanvi.md
      - recipes/speech.md
      - recipes/speech-by-seconds.md
      - recipes/sensors.md
      - recipes/bucket.md
      - recipes/labeling.md
      - recipes/noisy-student.md
      - recipes/mixup.md
      - recipes/schedule.md
  - "Reference: an experiment":
      - experiments.md
      - batches.md
      - selections.md
      - labels.md
      - sampling.md
      - report.md
  - "Reference: your data":
      - opening.md
      - matching.md
      - folders.md
      - windows.md
      - remote.md
      - large-pools.md
      - builds.md
  - "Reference: formats":
      - data-files.md
      - arrays.md
      - tables.md
      - csv.md
      - cells.md
      - photographs.md
      - sounds.md
      - shards.md
  - "Reference: transforms":
      - transforms.md
      - image-steps.md
      - masks-and-boxes.md
  - "Reference: running":
      - loading.md
      - frameworks.md
      - by-hand.md
      - api.md
  - Coming from:
      - porting.md
      - migrating.md
  - The project:
      - performance.md
      - results.md
      - architecture.md
      - CONTRIBUTING.md
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_"]
