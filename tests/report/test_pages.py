import jinja2
import pytest

from relational_gym._support import pages

TEMPLATE = """{% extends "base.html" %}{% from "macros.html" import table, figure, details %}
{% block body %}{% call details(text) %}{{ table([text], [[text]]) }}{{ figure(png, text) }}{% endcall %}{% endblock %}
"""


def test_a_template_escapes_every_value_and_refuses_a_missing_one(tmp_path, monkeypatch):
    (tmp_path / "templated" / "templates").mkdir(parents=True)
    (tmp_path / "templated" / "__init__.py").touch()
    (tmp_path / "templated" / "templates" / "page.html").write_text(TEMPLATE)
    monkeypatch.syspath_prepend(tmp_path)
    text = '<b title="x">'
    page = pages.render("templated", "page.html", title=text, text=text, png=b"abc")
    assert "<b " not in page
    assert page.count("&lt;b title=&#34;x&#34;&gt;") == 7
    assert "base64,YWJj" in page
    with pytest.raises(jinja2.UndefinedError):
        pages.render("templated", "page.html", title=text, png=b"abc")
