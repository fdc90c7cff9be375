{# Applies a model's rows to a table, as its `meta.changes` say. Rows that have a `pc_round` go a round at a time, in
   which no key comes twice. Unless `meta.strict`, a row that the table would refuse is left out, as in PowerCenter. #}
{% macro apply_changes(rows, table) %}
    {% if not execute %}{{ return('') }}{% endif %}
    {% set meta = model.config.meta %}
    {% set about = 'lower(table_schema) = ' ~ as_literal(table.schema | lower) ~ ' and lower(table_name) = ' ~ as_literal(table.identifier | lower) %}
    {% set required = [] if meta.strict else run_query(
        'select lower(column_name) from information_schema.columns where ' ~ about ~ " and is_nullable = 'NO' and column_default is null"
    ) | map(attribute=0) | list %}
    {% set has_key = run_query(
        'select 1 from information_schema.table_constraints where ' ~ about ~ " and constraint_type in ('PRIMARY KEY', 'UNIQUE')"
    ) | length > 0 %}
    {% set rounds = run_query('select coalesce(max(pc_round), 0) from ' ~ rows)[0][0] | int if meta.has_rounds else 1 %}

    {% for round in range(1, rounds + 1) %}
        {% for change in meta.changes %}
            {% set chosen %}
                (
                    select * from {{ rows }} where true
                    {% if meta.has_rounds %} and pc_round = {{ round }} {% endif %}
                    {% if meta.changes | length > 1 %} and pc_change = '{{ change.label }}' {% endif %}
                    {% for name in required if name in change.columns and change.action != 'delete' %}
                        and {{ adapter.quote(name) }} is not null
                    {% endfor %}
                ) as s
            {% endset %}
            {% set matching %}
                {% for key in change.by %}t.{{ adapter.quote(key) }} = s.{{ adapter.quote(key) }} and {% endfor %} true
            {% endset %}
            {% set names %}{% for name in change.columns %}{{ adapter.quote(name) }}{{ ', ' if not loop.last }}{% endfor %}{% endset %}
            {% set others = change.columns | reject('in', change.by) | list %}

            {% if change.action == 'delete' %}
                delete from {{ table }} as t using {{ chosen }} where {{ matching }};
            {% endif %}
            {% if change.action in ('update', 'upsert') and others %}
                update {{ table }} as t
                set {% for name in others %}{{ adapter.quote(name) }} = s.{{ adapter.quote(name) }}{{ ', ' if not loop.last }}{% endfor %}
                from {{ chosen }} where {{ matching }};
            {% endif %}
            {% if change.action in ('insert', 'upsert') and not required | reject('in', change.columns) | list %}
                insert into {{ table }} ({{ names }})
                select {{ names }} from {{ chosen }}
                {% if change.action == 'upsert' %} where not exists (select 1 from {{ table }} as t where {{ matching }}) {% endif %}
                {% if meta.is_ordered %} order by pc_position {% endif %}
                {% if has_key and not meta.strict %} on conflict do nothing {% endif %};
            {% endif %}
        {% endfor %}
    {% endfor %}
    select 1
{% endmacro %}

{# The incremental strategy `powercenter`. #}
{% macro get_incremental_powercenter_sql(arguments) %}
    {{ apply_changes(arguments['temp_relation'], arguments['target_relation']) }}
{% endmacro %}

{% macro create_if_missing(table) %}
    {% set columns = caller() %}
    {% if execute and load_cached_relation(table) is none %}
        create schema if not exists {{ table.without_identifier().include(database=false) }};
        create table if not exists {{ table }} {{ columns }};
        {% do adapter.cache_added(table.incorporate(type='table')) %}
    {% endif %}
{% endmacro %}
