"""Batch jobs over image files, behind `torchsal run` and `torchsal demo`.

`inputs` lists the files, `job` streams them through a detector, `render` turns maps into pictures,
`outputs` keeps those in the output folder, and `report` says what became of each file.
"""
