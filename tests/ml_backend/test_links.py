"""Linking a user's folder into Label Studio's files. Windows is simulated."""

import errno
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from askbox.core.errors import AskboxError
from askbox.ml_backend.studio import links


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").write_text("picture")
    return tmp_path / "photos"


@pytest.fixture
def no_symlinks(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "not permitted")

    monkeypatch.setattr(Path, "symlink_to", refuse)


def on_windows(monkeypatch, create_junction):
    monkeypatch.setattr(links, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setitem(sys.modules, "_winapi", SimpleNamespace(CreateJunction=create_junction))
    monkeypatch.setattr(Path, "is_symlink", lambda _: False)  # as for a junction


def test_a_link_follows_its_folder_when_it_is_made_again(photos, tmp_path):
    link = tmp_path / "link"
    assert not links.is_link(link) and not links.is_link(photos)
    links.make_link(link, photos)
    links.make_link(link, photos)
    moved = photos.rename(tmp_path / "moved")
    assert links.is_link(link)
    links.make_link(link, moved)
    assert (link / "a.jpg").read_text() == "picture"


def test_a_real_folder_is_never_replaced(photos, tmp_path):
    with pytest.raises(AskboxError, match="exists"):
        links.make_link(photos, tmp_path)
    assert (photos / "a.jpg").exists()


def test_a_disk_without_links_gets_a_clear_error(photos, tmp_path, no_symlinks):
    with pytest.raises(AskboxError, match=r"not permitted.*--studio-dir"):
        links.make_link(tmp_path / "link", photos)


def test_windows_gets_a_junction(photos, tmp_path, no_symlinks, monkeypatch):
    on_windows(monkeypatch, os.symlink)
    links.make_link(link := tmp_path / "link", photos)
    assert links.is_link(link) and (link / "a.jpg").exists()


def test_a_junction_that_leads_nowhere_is_removed(photos, tmp_path, no_symlinks, monkeypatch):
    on_windows(monkeypatch, lambda _, link: os.symlink(tmp_path / "network share", link))  # noqa: PTH211
    with pytest.raises(AskboxError, match="Developer Mode"):
        links.make_link(tmp_path / "link", photos)
    assert not links.is_link(tmp_path / "link")
