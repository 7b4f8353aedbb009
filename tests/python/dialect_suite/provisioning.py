"""What SQLAlchemy's suite needs to know of a database. SQLite's dialect brings its own set-up."""

from sqlalchemy import event
from sqlalchemy.testing import exclusions, provision
from sqlalchemy.testing.requirements import SuiteRequirements

# SQLite lacks these, and claiming one would fail tests that can do without it.
LACKING = {
    "array_type",
    "comment_reflection",
    "comment_reflection_full_unicode",
    "constraint_comment_reflection",
    "cross_schema_fk_reflection",
    "foreign_keys_reflect_as_index",
    "identity_columns",
    "implicitly_named_constraints",
    "index_reflects_included_columns",
    "materialized_views",
    "reflect_indexes_with_ascdesc_as_expression",
    "reflect_indexes_with_expressions",
    "reflects_pk_names",
    "schema_create_delete",
    "temp_table_comment_reflection",
    "unique_constraints_reflect_as_index",
    "unique_index_reflect_as_unique_constraints",
}


class Requirements(SuiteRequirements):
    """Claims the features that the suite leaves off by default. SQLite's results then decide."""

    def __getattribute__(self, name):
        # With independent connections, the reflection tests' engines would lack the second schema.
        if name in LACKING or name == "independent_connections":
            return exclusions.closed()
        requirement = super().__getattribute__(name)
        closed = isinstance(requirement, exclusions.compound) and any(
            isinstance(rule, exclusions.BooleanPredicate) and rule.value
            for rule in requirement.skips
        )
        return exclusions.open() if closed else requirement


@provision.generate_driver_url.for_db("sealite")
def keep_the_url(url, driver, query):
    return url


@provision.post_configure_engine.for_db("sealite")
def attach_the_second_schema(url, engine, follower):
    """In memory, since the server attaches no files."""
    event.listen(engine, "connect", lambda db, _: db.execute("attach ':memory:' as test_schema"))


@provision.update_db_opts.for_db("sealite")
def reuse_the_connection_that_has_it(url, engine_options, options):
    engine_options["pool_use_lifo"] = True


@provision.temp_table_keyword_args.for_db("sealite")
def temporary(config, engine):
    return {"prefixes": ["TEMPORARY"]}


@provision.stop_test_class_outside_fixtures.for_db("sealite")
def drop_what_is_temporary(config, engine, test_class):
    engine.dispose()
