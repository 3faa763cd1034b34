#include "clogengine/audit/repair/trial_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "clogengine/base/numbers.h"
#include "clogengine/base/problem.h"
#include "rig/connection.h"

namespace clogfs {
namespace {

using Kind = Objection::Kind;

// The answers come as warnings, so that they stand in order with the errors of REINDEX and VACUUM,
// which no function may run. to_json reads a catalog's column that only some versions have.
constexpr std::array kFunctions = {
    R"(create temp table reindexed (rel oid primary key))",
    R"(create function pg_temp.step(rel oid, kind int) returns void language plpgsql as $f$ begin
  raise warning '@step|%|%|%', rel, kind, exists (select 1 from pg_class where oid = rel);
end $f$)",
    R"(create function pg_temp.object(rel oid, related oid[], places tid[], why text) returns void
language plpgsql as $f$ begin
  if places is not null then raise warning '@rows|%|%|%|%', rel, related, places, why; end if;
end $f$)",

    R"(create function pg_temp.unreadable(rel oid, what text, among tid[]) returns tid[]
language plpgsql as $f$
declare
  source text := format('from only %s t where ', rel::regclass);
  wanted text := case when among is null then 'true' else 'ctid = any($1)' end;
  reading text := format('select sum(length(concat(%s))) %s', what, source);
  place tid;
  bad tid[];
begin
  begin
    execute reading || wanted using among;
    return null;
  exception when insufficient_resources then raise; when others then null; end;
  for place in execute 'select ctid ' || source || wanted using among loop
    begin
      execute reading || 'ctid = $1' using place;
    exception when insufficient_resources then raise; when others then bad := bad || place; end;
  end loop;
  return bad;
end $f$)",
    R"(create function pg_temp.check_values(rel oid) returns void language sql as $f$
  select pg_temp.object(rel, array(select reltoastrelid from pg_class where oid = rel),
                        pg_temp.unreadable(rel, 't.*', null), 'a value cannot be read')
$f$)",

    // A table's expressions are its owner's code, and must not run as the superuser.
    R"(create function pg_temp.places(source text) returns tid[] language plpgsql security definer
set enable_indexscan = off set enable_bitmapscan = off set enable_indexonlyscan = off as $f$
declare found_at tid[];
begin
  execute 'select array_agg(ctid) from ' || source into found_at;
  return found_at;
end $f$)",
    R"(create function pg_temp.check_as_owner(rel oid, source text, why text) returns void
language plpgsql as $f$ begin
  execute format('alter function pg_temp.places(text) owner to %I',
                 (select pg_get_userbyid(relowner) from pg_class where oid = rel));
  perform pg_temp.object(rel, '{}', pg_temp.places(source), why);
end $f$)",
    R"(create function pg_temp.check_keys(rel oid) returns void language plpgsql as $f$ begin
  perform pg_temp.check_as_owner(rel, format(
      '(select ctid, count(*) over (partition by %s) n from only %s where %s and %s) s where n > 1',
      keys, rel::regclass, coalesce(pg_get_expr(indpred, rel), 'true'),
      case when to_json(i)->>'indnullsnotdistinct' = 'true' then 'true'
           else format('row(%s) is not null', keys) end),
    format('a key of %s is doubled', indexrelid::regclass))
  from pg_index i, lateral (
    select string_agg('(' || pg_get_indexdef(indexrelid, k, false) || ')', ',') keys
    from generate_series(1, coalesce((to_json(i)->>'indnkeyatts')::int, indnatts)) k) s
  where indrelid = rel and indisunique
    and not exists (select 1 from pg_temp.reindexed r where r.rel = indrelid);
end $f$)",
    R"(create function pg_temp.check_rules(rel oid) returns void language plpgsql as $f$
declare
  source text := format('only %s where ', rel::regclass);
  one record;
begin
  for one in select conname, pg_get_expr(conbin, rel) as rule from pg_constraint
             where conrelid = rel and contype = 'c' and convalidated loop
    perform pg_temp.check_as_owner(rel, format('%s not (%s)', source, one.rule),
                                   format('the constraint %I fails', one.conname));
  end loop;
  for one in select string_agg(format('concat(row(%I)) = %L', attname, '()'), ' or ') test
             from pg_attribute a where attrelid = rel and attnum > 0 and attnotnull and rel >= 16384
             and not exists (select 1 from pg_constraint where conrelid = rel and contype = 'n'
                             and conkey[1] = attnum and not convalidated) having count(*) > 0 loop
    perform pg_temp.check_as_owner(rel, source || one.test, 'a NOT NULL column is null');
  end loop;
  if (select to_json(c)->>'relispartition' from pg_class c where oid = rel) = 'true' then
    perform pg_temp.check_as_owner(
        rel, format('%s not (%s)', source, coalesce(pg_get_partition_constraintdef(rel), 'true')),
        'the bounds of the partition are broken');
  end if;
end $f$)",

    // A key that refers to a partitioned table has a row for each partition too, which is no rule.
    R"(create function pg_temp.check_references(rels oid[]) returns void language plpgsql
set enable_indexscan = off set enable_bitmapscan = off set enable_indexonlyscan = off as $f$
declare
  one record;
  orphans tid[];
begin
  for one in
    with recursive family(rel) as (
      select unnest(rels) union select inhparent from pg_inherits, family where inhrelid = rel)
    select conname, conrelid, confrelid, p.relkind, terms.*
    from pg_constraint k join pg_class c on c.oid = conrelid join pg_class p on p.oid = confrelid,
    lateral (
      select string_agg(format('c.%I is not null', ca.attname), ' and ') given,
             string_agg(format('p.%I operator(%I.%s) c.%I %s', pa.attname, n.nspname, o.oprname,
                               ca.attname,
                               (select format('collate %I.%I', nspname, collname)
                                from pg_collation l join pg_namespace m on m.oid = collnamespace
                                where l.oid = pa.attcollation)), ' and ') equal
      from generate_subscripts(conkey, 1) i, pg_attribute ca, pg_attribute pa, pg_operator o,
           pg_namespace n
      where (ca.attrelid, ca.attnum) = (conrelid, conkey[i]) and o.oid = conpfeqop[i]
        and (pa.attrelid, pa.attnum) = (confrelid, confkey[i]) and n.oid = o.oprnamespace) terms
    where contype = 'f' and convalidated and c.relkind = 'r'
      and (conrelid in (table family) or confrelid in (table family))
      and coalesce(to_json(k)->>'conperiod', 'false') = 'false'
      and not exists (select 1 from pg_constraint up where up.confrelid <> k.confrelid
                      and up.oid::text = to_json(k)->>'conparentid')
  loop
    execute format(
        'select array_agg(c.ctid) from only %s c where %s and not exists (select 1 from %s %s p where %s)',
        one.conrelid::regclass, one.given, case when one.relkind = 'r' then 'only' end,
        one.confrelid::regclass, one.equal) into orphans;
    perform pg_temp.object(one.conrelid, array(
        with recursive parts(rel) as (
          select one.confrelid union select inhrelid from pg_inherits, parts where inhparent = rel)
        table parts), orphans, format('the foreign key %I finds no row', one.conname));
  end loop;
end $f$)",

    R"(create function pg_temp.copy_out(rel oid, places tid[], path text) returns void
language plpgsql as $f$
declare
  has_gaps bool := pg_temp.unreadable(rel, 't.*', places) is not null;
  listed text;
begin
  select string_agg(format('case when ctid = any(%L) then null else %I end',
                           coalesce(case when has_gaps then pg_temp.unreadable(
                               rel, format('t.%I', attname), places) end, '{}'), attname),
                    ',' order by attnum) into listed
  from pg_attribute a where attrelid = rel and attnum > 0 and not attisdropped
    and coalesce(to_json(a)->>'attgenerated', '') = '';
  execute format('copy (select %s from only %s where ctid = any(%L) order by ctid) to %L',
                 listed, rel::regclass, places, path);
end $f$)"};

constexpr size_t kMostFrozenAtOnce = 500;
constexpr const char* kStep = "select pg_temp.step";

std::string Step(const Table& table, Kind kind) {
  return fmt::format("{}({}, {})", kStep, table.oid, static_cast<int>(kind));
}

std::string Call(const char* function, const Table& table) {
  return fmt::format("select pg_temp.{}({})", function, table.oid);
}

// With no line break in it.
std::string NameOf(const Table& table) {
  const auto quoted = [](const std::string& name) {
    std::string text = "U&\"";
    for (const char letter : name) {
      text +=
          letter == '\n' ? "\\000A" : std::string(letter == '"' || letter == '\\' ? 2 : 1, letter);
    }
    return text + "\"";
  };
  return quoted(table.name.schema.value_or("pg_catalog")) + "." + quoted(table.name.name.value());
}

std::string Reindex(const Table& table) {
  return fmt::format("reindex table {}; insert into pg_temp.reindexed values ({})", NameOf(table),
                     table.oid);
}

// Every run of digits in the text.
std::vector<std::string_view> NumbersIn(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  std::vector<std::string_view> numbers;
  for (size_t at = 0; (at = text.find_first_of(kDigits, at)) != std::string_view::npos;) {
    numbers.push_back(text.substr(at, text.find_first_not_of(kDigits, at) - at));
    at += numbers.back().size();
  }
  return numbers;
}

}  // namespace

std::vector<const Table*> InOrderOfReindexing(const std::set<const Table*>& tables) {
  std::vector<const Table*> ordered(tables.begin(), tables.end());
  std::ranges::sort(ordered, {}, [](const Table* one) {
    return std::tuple(one->name.database, one->oid != kPgClassOid, one->oid);
  });
  return ordered;
}

TrialChecks::TrialChecks(const std::vector<Table>& all) {
  for (const Table& table : all) {
    if (!table.IsListed()) continue;
    by_oid_[{table.home, table.oid}] = &table;
    by_name_[{table.home, table.name.Quoted()}] = &table;
    if (table.name.database) databases_[table.home] = *table.name.database;
  }
}

const Table& TrialChecks::SubjectFor(const Table& table) const {
  const auto owner = by_name_.find({table.home, table.name.toast_of.value_or("")});
  return owner != by_name_.end() ? *owner->second : *by_oid_.at({table.home, table.oid});
}

TrialAnswer TrialChecks::Examine(TrialServer& server, const std::set<const Table*>& changed,
                                 const std::set<const Table*>& only_read, Freezing freezing) const {
  Scripts scripts;
  std::map<std::string, std::vector<const Table*>> by_home;
  const auto add = [&](const Table& table, Kind kind, const std::vector<std::string>& statements) {
    std::vector<std::string>& script = scripts[table.home];
    script.push_back(Step(table, kind));
    script.insert(script.end(), statements.begin(), statements.end());
  };
  for (const Table* table : InOrderOfReindexing(changed)) {
    by_home[table->home].push_back(table);
    add(*table, Kind::kKeys, {Reindex(*table), Call("check_keys", *table)});
    add(*table, Kind::kValues, {Call("check_values", *table)});
    add(*table, Kind::kConstraints, {Call("check_rules", *table)});
  }
  for (const Table* table : only_read) {
    if (!changed.contains(table)) add(*table, Kind::kValues, {Call("check_values", *table)});
  }
  for (const auto& [home, tables] : by_home) {
    std::vector<uint32_t> oids;
    for (const Table* table : tables) oids.push_back(table->oid);
    add(*tables.front(), Kind::kConstraints,
        {fmt::format("select pg_temp.check_references('{{{}}}')", fmt::join(oids, ","))});
    const size_t at_once = freezing == Freezing::kAtOnce ? kMostFrozenAtOnce : 1;
    for (size_t first = 0; first < tables.size(); first += at_once) {
      std::vector<std::string> names;
      for (size_t i = first; i < std::min(first + at_once, tables.size()); ++i)
        names.push_back(NameOf(*tables[i]));
      add(*tables[first], Kind::kFreezing,
          {fmt::format("vacuum freeze {}", fmt::join(names, ","))});
    }
  }
  return Run(server, scripts);
}

std::map<const Table*, Bytes> TrialChecks::CopyOut(
    TrialServer& server, const std::set<const Table*>& changed,
    const std::map<const Table*, std::vector<RowPlace>>& rows) const {
  Scripts scripts;
  for (const Table* table : InOrderOfReindexing(changed)) {
    scripts[table->home].push_back(Step(*table, Kind::kKeys));
    if (table->oid < kFirstUserOid) scripts[table->home].push_back(Reindex(*table));
  }
  std::map<const Table*, rig::Path> files;
  for (const auto& [table, places] : rows) {
    const rig::Path file = server.outbox() / std::to_string(files.size());
    files[table] = file;
    std::vector<std::string> ctids;
    for (const RowPlace place : places)
      ctids.push_back(fmt::format("\"({},{})\"", place.block, place.item));
    scripts[table->home].push_back(fmt::format("select pg_temp.copy_out({}, '{{{}}}', {})",
                                               table->oid, fmt::join(ctids, ","),
                                               rig::SqlLiteral(file)));
  }
  Run(server, scripts);
  std::map<const Table*, Bytes> copied;
  for (const auto& [table, file] : files) copied[table] = exists(file) ? rig::ReadFile(file) : "";
  return copied;
}

TrialAnswer TrialChecks::Run(TrialServer& server, const Scripts& scripts) const {
  std::vector<TrialServer::Session> sessions;
  std::vector<std::string> homes;
  // A session takes longer for each transaction, the more tables it has opened.
  constexpr size_t kMostBytesInASession = 64 * kKiB;
  for (const auto& [home, script] : scripts) {
    size_t bytes = kMostBytesInASession;
    for (const std::string& statement : script) {
      if (bytes >= kMostBytesInASession &&
          (statement.starts_with(kStep) || &statement == script.data())) {
        sessions.push_back({databases_.at(home), {kFunctions.begin(), kFunctions.end()}});
        homes.push_back(home);
        bytes = 0;
      }
      sessions.back().statements.push_back(statement);
      bytes += statement.size();
    }
  }
  const std::vector<std::vector<std::string>> logs = server.Run(sessions);
  TrialAnswer answer;
  for (size_t i = 0; i < logs.size(); ++i) Take(homes[i], logs[i], answer);
  return answer;
}

void TrialChecks::Take(const std::string& home, const std::vector<std::string>& log,
                       TrialAnswer& answer) const {
  constexpr std::string_view kError = "ERROR:  ";
  std::optional<Objection> step;  // With no table while that of the step is absent.
  for (const std::string& line : log) {
    std::istringstream fields(line);
    const auto next = [&](char end = '|') {
      std::string field;
      std::getline(fields, field, end);
      return field;
    };
    const std::string head = next();
    if (head == "WARNING:  @step") {
      const Table* table = Find(home, next());
      const auto kind = static_cast<Kind>(ParseNumber<int>(next()).value());
      step = {kind, next() == "t" ? table : nullptr};
      if (step->table != nullptr && kind == Kind::kValues) answer.present.push_back(table);
    } else if (head == "WARNING:  @rows" && step) {
      Objection one{step->kind, Find(home, next())};
      const std::string related = next();
      for (const std::string_view oid : NumbersIn(related)) {
        if (const Table* table = Find(home, oid)) one.related.push_back(table);
      }
      const std::string places = next();
      const std::vector<std::string_view> numbers = NumbersIn(places);
      for (size_t i = 0; i + 1 < numbers.size(); i += 2) {
        one.rows.push_back({ParseNumber<uint32_t>(numbers[i]).value(),
                            ParseNumber<uint16_t>(numbers[i + 1]).value()});
      }
      one.message = next('\n');
      if (one.table != nullptr) answer.objections.push_back(std::move(one));
    } else if (line.starts_with(kError) && step && step->table != nullptr) {
      answer.objections.push_back({step->kind, step->table, line.substr(kError.size())});
    } else if (line.starts_with(kError) && !step) {
      throw Problem("cannot try the repair on a trial server",
                    fmt::format("In the database {:?}: {}", databases_.at(home), line),
                    "Nothing was changed. The checks need PL/pgSQL there.");
    }
  }
}

const Table* TrialChecks::Find(const std::string& home, std::string_view oid) const {
  const auto found = by_oid_.find({home, ParseNumber<uint32_t>(oid).value_or(0)});
  return found != by_oid_.end() ? found->second : nullptr;
}

}  // namespace clogfs
