import itertools

from tests.files import fill
from torchsal.io import find_images


def test_images_are_found_and_litter_is_not(tmp_path):
    images = {"A.JPG", "a b/é è.jpeg", "a b/c/d.tiff", "folder.png/x.webp"}
    fill(tmp_path, *images, "._A.JPG", "__MACOSX/a/x.jpg", ".cache/x.png")
    for name in ("Thumbs.db", ".DS_Store", "notes.txt"):
        (tmp_path / name).touch()
    assert {path.relative_to(tmp_path).as_posix() for path in find_images(tmp_path)} == images


def test_links_are_followed_but_not_in_circles(tmp_path):
    root = fill(tmp_path, "in/a/x.jpg", "elsewhere/y.jpg", "z.jpg") / "in"
    links = {"a/up": root, "top": tmp_path, "self": root / "self", "b": tmp_path / "elsewhere"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to(root)
    assert sorted(find_images(root)) == [root / "a/x.jpg", root / "b/y.jpg"]


def test_folders_that_link_to_each_other_are_searched_once_under_their_own_names(tmp_path):
    fill(tmp_path, *(f"{name}/x.jpg" for name in "abcdef"))
    for folder, target in itertools.permutations("abcdef", 2):
        (tmp_path / folder / target).symlink_to(tmp_path / target)
    assert sorted(find_images(tmp_path)) == [tmp_path / name / "x.jpg" for name in "abcdef"]
    assert len(list(find_images(tmp_path / "a"))) == 6
