from runner.formats.tables.spelling import (  # moved
    bom_for_new,
    inert,
    is_formula,
    restored,
    restored_sql,
)

__all__ = ["bom_for_new", "inert", "is_formula", "restored", "restored_sql"]
