{# What DuckDB and PostgreSQL spell in different ways, outside PowerCenter's functions. #}

{# An equality in which NULL matches NULL, in a form that a hash join can use. #}
{% macro same(a, b) %}
    {{ return(('array[%s] = array[%s]' if target.type == 'postgres' else '%s is not distinct from %s') % (a, b)) }}
{% endmacro %}

{% macro any_number() %}{{ return('numeric' if target.type == 'postgres' else 'decimal(38, 12)') }}{% endmacro %}

{# The functions are in the target's schema on PostgreSQL, and in `main` on DuckDB. #}
{% macro find_functions() %}
    {{ return('set search_path to ' ~ target.schema if target.type == 'postgres' else '') }}
{% endmacro %}

{# A model that loads a table is in that table's own schema. #}
{% macro generate_schema_name(custom_schema_name, node) %}{{ return(custom_schema_name or target.schema) }}{% endmacro %}
