{# Parameters, mapping variables and sequences. Each value is text, under its name in upper case. #}

{% macro state_table() %}{{ target.schema }}.powercenter_state{% endmacro %}

{% macro as_literal(text) %}'{{ text | replace("'", "''") }}'{% endmacro %}

{# From the strongest: the `parameters` var, the parameter file, the workflow, the last run, and the default. #}
{% macro value_of(session, name) %}
    {% if not execute %}{{ return('0') }}{% endif %}
    {% set own = var('sessions')[session] %}
    {% set flags = {} %}
    {% for key, value in var('parameters', {}).items() %}{% do flags.update({key | upper: value | string}) %}{% endfor %}
    {% for values in [flags, own.get('given', {}), var('assigned', {})] %}
        {% if name in values %}{{ return(values[name]) }}{% endif %}
    {% endfor %}
    {% if name in own.get('saved', {}) %}
        {% for row in run_query('select value from ' ~ state_table() ~ ' where name = ' ~ as_literal(own.saved[name])) %}
            {{ return(row[0] | string) }}
        {% endfor %}
    {% endif %}
    {% if name.endswith('STARTTIME') %}{{ return(run_started_at.astimezone().strftime('%m/%d/%Y %H:%M:%S')) }}{% endif %}
    {% for values in [own.get('fixed', {}), own.get('defaults', {})] %}
        {% if name in values %}{{ return(values[name]) }}{% endif %}
    {% endfor %}
    {{ exceptions.raise_compiler_error(name ~ ' has no value; give it in the `parameters` var') }}
{% endmacro %}

{% macro parameter(session, name) %}{{ return(as_literal(value_of(session, name))) }}{% endmacro %}

{% macro iso_date(text) %}
    {% set found = modules.re.fullmatch('([0-9]+)/([0-9]+)/([0-9]+)(.*)', text | trim) %}
    {% if not found %}{{ return(text | trim | replace('T', ' ')) }}{% endif %}
    {% set century = '' if found[3] | length > 2 else '20' if found[3] < '50' else '19' %}
    {{ return(century ~ found[3] ~ '-' ~ found[1].zfill(2) ~ '-' ~ found[2].zfill(2) ~ found[4]) }}
{% endmacro %}

{% macro date_parameter(session, name) %}{{ return(as_literal(iso_date(value_of(session, name)))) }}{% endmacro %}

{# A value inside the export's own SQL, where it stays data. #}
{% macro pasted(session, name, form) %}
    {% set text = value_of(session, name) %}
    {% if form == 'number' and not modules.re.fullmatch(' *[-+]?[0-9.]+([eE][-+]?[0-9]+)? *', text) %}
        {{ exceptions.raise_compiler_error(name ~ ' must be a number') }}
    {% endif %}
    {% set moment = iso_date(text) %}
    {% set forms = {'text': text, 'number': ' ' ~ text, 'today': moment[:10], 'second': moment[:19], 'moment': moment} %}
    {{ return(forms[form] | replace("'", "''")) }}
{% endmacro %}

{% macro check_fixed(session) %}
    {% for name, value in var('sessions')[session].get('fixed', {}).items() if execute and value_of(session, name) != value %}
        {{ exceptions.raise_compiler_error(name ~ ' is code, so it stays as it is until the export is translated again') }}
    {% endfor %}
{% endmacro %}

{% macro save_value(name, value) %}
    {% do run_query('delete from ' ~ state_table() ~ ' where name = ' ~ as_literal(name)) %}
    {% do run_query('insert into ' ~ state_table() ~ ' values (' ~ as_literal(name) ~ ', ' ~ as_literal(value) ~ ')') %}
{% endmacro %}

{% macro results_of(model) %}
    {{ return(run_query('select kind, name, value from ' ~ model ~ " order by kind <> 'abort', place") if execute else []) }}
{% endmacro %}

{# Fails the session if a row asked for that. Else takes up the sequences' numbers, before any row has them. #}
{% macro take_results(session, model) %}
    {% for kind, name, value in results_of(model) %}
        {% if kind == 'abort' %}{{ exceptions.raise_compiler_error('aborted: ' ~ name ~ ': ' ~ value) }}{% endif %}
        {% if kind == 'sequence' %}{{ save_value('taken ' ~ var('sessions')[session].saved[name], value) }}{% endif %}
    {% endfor %}
{% endmacro %}

{# Until this, each model of a pipeline counts from the same number, in whatever order they run. #}
{% macro advance_sequences() %}
    delete from {{ state_table() }} where 'taken ' || name in (select name from {{ state_table() }});
    update {{ state_table() }} set name = substr(name, 7) where name like 'taken %';
{% endmacro %}

{# Saves the mapping variables, and tells the workflow's driver their values. #}
{% macro finish_session(session, models) %}
    {% set own = var('sessions')[session] %}
    {% set final = {} %}
    {% for name in own.get('defaults', {}) | list + own.get('given', {}) | list + own.get('fixed', {}) | list %}
        {% do final.update({name: value_of(session, name)}) %}
    {% endfor %}
    {% for model in models %}
        {% for kind, name, value in results_of(model) if kind != 'sequence' %}
            {% set total = final.get(name | upper, 0) | int + value | int if kind == 'count' else value %}
            {% do final.update({name | upper: total | string}) %}
        {% endfor %}
    {% endfor %}
    {% if execute %}
        {% for name, key in own.get('saved', {}).items() if '$$' in name %}{{ save_value(key, final[name]) }}{% endfor %}
        {% if var('driven', false) %}{% do log('powercenter values: ' ~ tojson(final)) %}{% endif %}
    {% endif %}
{% endmacro %}
