"""Batch jobs over image files, behind `torchsal run` and `torchsal demo`.

`inputs` lists the files, and `job` streams them through a detector. `render` turns maps into
pictures and `records` into JSON; `outputs` keeps those in the output folder, and `coco` gathers
them in one file. `report` says what became of each image.
"""
