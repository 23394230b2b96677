"""Writes data/jinja_cases.json: what Jinja2, as transformers sets it up, makes of each template."""

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = {
    "people": [{"name": "Zoë", "age": 31}, {"name": "al", "age": 4}, {"name": "Bo", "age": 31}],
    "data": {"b": "<é>", "a": [1, 2], "c": {}, "d": [None, True, 120.0, 1e-7, 1e22]},
    "text": ' a"b\\c\n\t\x01\x7f\u00a0😀 ',
}

# One template a line, with ¶ for a newline.
TEMPLATES = r"""
{{ "a" "b" 'c' }}|{{ '\x41\u00e9\n\q' }}|{{ "}}" }}|{{ {'a': {'b': 1}} }}
a¶  {% if true %}¶b¶  {% endif %}¶c¶
a  {%- if true -%}  ¶ b {#- c -#} d {{- 1 -}} ¶ e{% endif %}
  {%+ if true +%}¶a{% endif %} {# c #}¶  {# d #}¶  {{ 1 }}¶¶
{% raw %}{{ a }} {% if %}{% endraw %}¶{ a } %} #}
{{ 1 + 2 * 3 }} {{ 7 / 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 2 ** 10 }} {{ 2 ** -1 }} {{ 7.5 % 2 }} {{ 1e3 }}
{{ 1 < 2 < 3 }} {{ 3 > 2 > 2 }} {{ 1 == 1.0 }} {{ true == 1 }} {{ [1, 2] < [1, 3] }} {{ 'a' >= 'a' }}
{{ 0 or 'x' }} {{ 'a' and [] }} {{ not 1 in [2] }} {{ 1 not in [1] }} {{ 'a' in data }} {{ 'b' in 'abc' }}
{{ 'a' if false }}|{{ 1 if false else 2 if true else 3 }}|{{ 1 ~ none ~ missing ~ 2.0 }}|{{ -1 | abs }}
{{ 'ab' * 2 }} {{ [0] * 3 }} {{ [1] + [2] }} {{ (1,) }} {{ (1, 'a') }} {{ () }} {{ '%s=%d%%' % ('a', 1) }}
{{ 'héllo'[1] }} {{ 'héllo'[::-1] }} {{ 'héllo'[-3:] }} {{ range(9)[1:-1:3] | list }} {{ [1][5] is defined }}
{{ people.0.name }} {{ people[-1]['age'] }} {{ people[9:] }} {{ people[:1] }} {{ none.x is undefined }}
{{ data }} {{ [text, "it's", 'a\'"'] }}
{{ data | tojson }} {{ text | tojson }} {{ text | tojson(ensure_ascii=true) }}
{{ data | tojson(indent=2) }} {{ data | tojson(separators=(',', ':'), sort_keys=true) }} {{ {1: []} | tojson }}
{% for p in people %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.first }}{{ loop.last }}{{ loop.length }}{% endfor %}
{% for x in 'abc' %}{{ loop.previtem }}{{ x }}{{ loop.nextitem }}{{ loop.cycle('-', '+') }}{% endfor %}
{% for p in people if p.age > 9 %}{{ p.name }}{{ loop.last }}{% endfor %}{% for x in [] %}a{% else %}b{% endfor %}
{% for i in range(1, 9) %}{% if i is even %}{% continue %}{% elif i > 5 %}{% break %}{% endif %}{{ i }}{% endfor %}
{% for k, v in data.items() %}{{ k }}{% endfor %}{% for (a, b), c in [((1, 2), 3)] %}{{ a + b + c }}{% endfor %}
{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}
{% set ns = namespace(n=0) %}{% for i in range(4) %}{% set ns.n = ns.n + i %}{% endfor %}{{ ns.n }}
{% set a, b = 1, 2 %}{% set c | upper | trim %} x{{ a }} {% endset %}{{ c }}{% filter lower %}AB{% endfilter %}
{% macro f(n, sep='.') %}{{ n }}{% if n %}{{ sep }}{{ f(n - 1, sep=sep) }}{% endif %}{% endmacro %}{{ f(2) }}{{ f(1, '-') }}
{% macro f(a) %}{{ i }}{{ late }}{{ a is defined }}{% endmacro %}{% set late = 1 %}{% for i in [7] %}{{ f() }}{% endfor %}
{% generation %}a{% endgeneration %}b
[{{ text.strip() }}][{{ 'xxaxx'.lstrip('x') }}][{{ 'éaé'.rstrip('é') }}][{{ text | trim | length }}]
{{ ' a  b c '.split() }} {{ 'a,b,,c'.split(',') }} {{ 'a,b,c'.split(',', 1) }} {{ 'a::b::c'.rsplit('::', 1) }}
{{ 'a\nb\r\n'.splitlines() }} {{ 'aaa'.replace('a', 'bb', 2) }} {{ '-'.join(['a', 'b']) }} {{ 'é a'.find('a') }}
{{ 'abc'.startswith(('x', 'a')) }} {{ 'abc'.endswith('b') }} {{ 'abab'.count('ab') }} {{ 'abab'.rfind('a') }}
{{ 'élan vITAL'.title() }} {{ 'élan vITAL' | capitalize }} {{ 'é'.upper() }} {{ '{} {x} {{}}'.format(1, x=2) }}
{{ data.get('z') }} {{ data.get('z', 1) }} {{ data.keys() | list }} {{ data.values() | first }} {{ dict(a=1) }}
{{ people | map(attribute='name') | sort | join(', ') }} {{ people | sort(attribute='age', reverse=true) | first }}
{{ people | selectattr('age', 'equalto', 31) | list | length }} {{ people | rejectattr('x') | list | count }}
{{ [0, 1, 2] | select | list }} {{ [1, 2, 3] | reject('odd') | list }} {{ ['a'] | map('upper') | list }}
{{ people | sum(attribute='age') }} {{ [3, 1] | min }} {{ [1, 2, 1] | unique | list }} {{ [1, 2] | reverse | list }}
{{ {'b': 1, 'A': 2} | dictsort }} {{ {'b': 1} | items | list }} {{ missing | items | list }} {{ 'ab' | last }}
{{ missing | default('a') }} {{ '' | d('b') }} {{ '' | default('c', true) }} {{ none | default('d') }}
{{ '12' | int + 1 }} {{ 'x' | int }} {{ '1.5' | float }} {{ 2.5 | round }} {{ 3.14159 | round(2) }} {{ 1.9 | int }}
{{ 'a\n\nb' | indent(2) }}|{{ 'a\nb' | indent('>', true) }}|{{ '<a&>' | e }}|{{ '%s' | format(1) }}
{{ 'a' is string }}{{ data is mapping }}{{ 'a' is iterable }}{{ 1 is sequence }}{{ true is number }}{{ true is integer }}
{{ 1 is true }}{{ none is none }}{{ 6 is divisibleby 3 }}{{ 1 is not in [1] }}{{ false is sameas false }}{{ 'a' is lower }}
{{ missing }}{{ missing | length }}{{ 1 in missing }}{% for x in missing %}a{% endfor %}{{ missing == none }}
{{ missing.x }}
{{ 'a' + 1 }}
{{ 'a' + none }}
{{ 1 // 0 }}
{% for x in 1 %}{% endfor %}
{{ [].append(1) }}
{% if true %}
{% endif %}
{{ 1 + }}
{{ 'a }}
{{ 1 | nonsense }}
{% set a, b = [1] %}
"""  # noqa: E501


def render(template: str) -> str | None:
    try:
        return str(_compile_jinja_template(template).render(**VARIABLES))
    except Exception:
        return None


def main() -> None:
    templates = [line.replace("¶", "\n") for line in TEMPLATES.strip().split("\n")]
    cases = ",\n".join(json.dumps([template, render(template)]) for template in templates)
    text = f'{{"variables": {json.dumps(VARIABLES)},\n"cases": [\n{cases}\n]}}\n'
    (Path(__file__).parent / "data/jinja_cases.json").write_text(text)


if __name__ == "__main__":
    main()
