package bypass

const (
	intended   = "Nothing needs to change."
	asArgument = "Work the value out in the application and pass it as an argument."
)

// These reasons come from the text of the statement.
var (
	Clock = define("clock", "It reads the current time, so its result changes without any write.",
		"Pass the time as an argument, rounded (to the minute, say) so that it repeats.")
	TextAsTime = define("text read as a time", "It may take stored or computed text for a date, and that text could be the word now.",
		"Convert only literals, arguments and date columns. On SQLite compare the column as it is, or cut it with substr.")
	LockingRead = define("locking read", "It takes locks, which only the database can do.",
		"Leave out FOR UPDATE or FOR SHARE where the lock is not needed.")
	UserVariable     = define("user variable", "It uses a user variable, whose value belongs to one connection.", asArgument)
	SystemVariable   = define("system variable", "It reads a system variable, which can change without any write.", asArgument)
	Sequence         = define("sequence", "It uses a sequence, which gives a new value each time.", "Get the value in a statement of its own.")
	StatementSetting = define("setting for one statement", "It changes a setting for its own run, which may change its result.",
		"Set it in the DSN or for the session instead.")
	SystemVersioned = define("system-versioned read", "It reads a table's history, which changes in ways that are not tracked.",
		"Read the current rows, without FOR SYSTEM_TIME.")
	SystemColumn = define("system column", "It reads a system column, which maintenance can change without any write.", "Select only the table's own columns.")
	FullText     = define("full-text search", "It is a full-text search, whose ranking can change without any write.",
		"Keep the search in a query of its own, and load the rows by key in another.")
	ColumnDefault = define("column default", "It evaluates a column's default, which may differ each time.", asArgument)
	SideEffect    = define("side effect", "It does something besides returning rows, which a hit would skip.", "Move that part to a statement of its own.")
	NotQuery      = define("not a query", "It is not a SELECT.", intended)
	Write         = define("write", "It may write, by its own text or through a routine that it calls.", "Read the rows in a SELECT of its own.")
	NotUnderstood = define("not understood", "It is DDL, dynamic SQL or something else whose effects cannot be worked out.",
		"If it is a query, check the names of its functions, and send it as a single statement.")
	NoTable        = define("no table", "It reads no table. Such queries are often health checks, which must reach the database.", intended)
	ChangesSession = define("changes the session", "It changes the session or the transaction, which a hit would skip.", "Move that part to a statement of its own.")
	MalformedHint  = define("malformed hint", "One of its @cache- hints cannot be read.",
		"Write hints as @cache-ttl 30, @cache-stale 30, @cache-max-rows 10 or @cache-off.")
)

// These reasons come from the catalog.
var (
	CatalogUnavailable = define("catalog unavailable", "The catalog could not be read, so its tables are not known.",
		"Check that the account may open another connection, and that no DDL is holding a lock.")
	UnknownTable = define("unknown table", "It names a table that the catalog does not show to this account.",
		"Check the name, the schema and the account's privileges. Temporary tables are never cached.")
	SystemTable  = define("system table", "It reads a system table or a sequence, which changes by itself.", "Read that in a query of its own.")
	ForeignTable = define("foreign table", "It reads a foreign or virtual table, whose rows are kept elsewhere.", "Read that in a query of its own.")
	OtherSchema  = define("other schema", "It reads a table outside the database that the DSN names.",
		"Open a second handle whose DSN names that database.")
	ForeignCascade = define("cascade from another database", "A foreign key may pass changes from another database to one of its tables, unknown to their writer.",
		"Make keys between databases RESTRICT, and let the account see them: grant SELECT on the whole database.")
	SubscribedTable = define("subscribed table", "Logical replication writes one of its tables.", "Read the table from the publisher, or from a standby of that.")
	LoginTrigger    = define("login or replica trigger", "A trigger that fires at login or on replicated rows may write one of its tables, or change the session.",
		"Keep such triggers to plain SQL that writes tables of their own. Put settings in ALTER ROLE or the DSN.")
	ClockSkew = define("clocks differ", "It may depend on today's date, and the server's clock is not within two seconds of the application's.",
		"Synchronise the two clocks.")
	TooManyTables        = define("too many tables", "It reads more tables or partitions than one entry can depend on.", "Name the partitions that it needs, or split it up.")
	UnreadableDefinition = define("unreadable definition", "It uses a view or routine whose definition this account cannot read, or that is not plain SQL.",
		"Grant SHOW VIEW on the view or let the account see the routine's body, or query the tables directly.")
	VolatileFunction = define("volatile function", "It calls a function that may answer differently each time, such as a clock or a random number.",
		asArgument+" Round a time so that it repeats.")
	UndeclaredFunction = define("function not declared stable", "It calls a function whose author has not promised a repeatable result.",
		"If the result depends only on arguments and tables, declare the function STABLE, IMMUTABLE or DETERMINISTIC.")
	ReadsSetting = define("reads a setting", "It reads a setting that is not part of the cache's key.", asArgument)
	RowSecurity  = define("row-level security", "Row-level security decides which rows it sees.",
		"Run it under cachedsql.WithScope, with a scope that stands for all that the policies read.")
)

// These reasons come from options, hints and arguments.
var (
	CacheOff     = define("cache off", "The cache is off.", "Set cache_mode=auto.")
	Hint         = define("hint", "It has @cache-off, or its context turns caching off.", "Remove the hint, or WithoutCache, if it is not wanted.")
	NoHint       = define("no hint", "With cache_mode=hinted only queries with a hint are cached.", "Add /* @cache-ttl 30 */, or run it under cachedsql.WithTTL.")
	TableList    = define("table list", "cache_deny has one of its tables, or cache_allow lacks one.", "Change the list if the table should be cached.")
	ArgumentType = define("argument type", "One of its arguments has a type that cannot be put in a key exactly.",
		"Pass a number, string, []byte, bool or time.Time.")
	LongArguments = define("long arguments", "Its arguments are too long for a key.", "Ask for fewer values at a time.")
	Exec          = define("no rows asked for", "It was run with Exec, which returns no rows.", "Use Query or QueryRow.")
	Cancelled     = define("cancelled", "Its context had already ended.", "Look for a deadline that is too short.")
)

// These reasons come from the state of the connection.
var (
	Transaction = define("transaction", "It ran in a transaction that keeps a snapshot, or that has written its tables.",
		"Read outside the transaction, or begin it at sql.LevelReadCommitted.")
	ConnectionState = define("connection state", "Its connection had rows still open, tables locked, or a SET TRANSACTION waiting.",
		"Close rows before the next query on the same connection.")
	SessionChanged = define("session changed", "Its connection's settings had changed and could not be read just then.",
		"Put settings in the DSN, or change them outside transactions.")
	ParamTypesStale = define("prepared for other types", "Its connection has it prepared for other types of arguments than a new one would.",
		"On MySQL give each parameter of a prepared statement one Go type. On PostgreSQL it ends with the connection: set SetConnMaxLifetime.")
	TemporaryTable  = define("temporary table", "A temporary table hides one of its tables on this connection.", "Give the temporary table a name of its own.")
	TemporaryChild  = define("temporary child table", "A temporary table of this connection inherits from a lasting one.", "Drop the temporary table when it is done with.")
	Replica         = define("replica", "Values of Fetch are not cached through a replica's handle.", "Use the primary's handle for them.")
	WritableReplica = define("writable replica", "The server takes both writes and rows from another server.",
		"Set read_only on a replica. Servers with several primaries are not cached.")
	ReplicaBehind         = define("replica behind", "The replica was not known to have replayed the latest writes.", "It passes once the replica has caught up.")
	ReplicaWithoutPrimary = define("replica without a primary", "The server is a replica or read-only, and the process has no handle on its primary.",
		"Open and ping a cached handle on the primary, with the same cache_redis and cache_prefix.")
	ReplicaMismatch = define("replica does not match", "The replica follows none of the process's primaries, could be following two, or has transactions of its own.",
		"On MySQL turn gtid_mode on. Give each server its own server_id, and write to the primary only.")
	ReplicaPositionUnknown = define("replica position unknown", "The replica or its primary did not say how far it has got.",
		"Check that both are up. On PostgreSQL the account needs EXECUTE on pg_control_system(), which it has by default.")
	NoDatabase      = define("no database selected", "The DSN names no database.", "Put the database's name in the DSN.")
	ReadUncommitted = define("read uncommitted", "The session reads uncommitted rows.", "Use READ COMMITTED or a higher level.")
	AutoIsNull      = define("sql_auto_is_null", "With sql_auto_is_null, a query can depend on the connection's last insert.", "Set sql_auto_is_null=0.")
	VersioningAsOf  = define("system_versioning_asof", "The session reads tables as of another time.",
		"Leave system_versioning_asof at DEFAULT on the cached handle.")
	ClientEncoding = define("client_encoding is not UTF8", "The session's client_encoding is not UTF8.", "Set client_encoding=UTF8.")
	OldServer      = define("server older than MariaDB 10.5 or MySQL 8.0", "The server is too old to show all that the cache needs.", "Upgrade the server.")
	NoUnwrap       = define("wrapped connection without Unwrap", "Another driver wraps the SQLite connection and does not give it up.",
		"Put that wrapper outside the cache, or give its connections an Unwrap method.")
	SharedCache      = define("shared cache", "SQLite's shared cache hides which connection has committed.", "Remove cache=shared from the DSN.")
	OtherVFS         = define("other VFS", "The database is opened through a VFS that cannot be watched.", "Use the default VFS.")
	NoFileLocking    = define("file without locking", "The database is opened as immutable or without locks.", "Remove immutable and nolock from the DSN.")
	FileMoved        = define("file moved", "The database file has been moved or replaced since it was opened.", "Open the handle again.")
	Authorizer       = define("authorizer", "An authorizer may hide rows or columns on this connection.", "Use a second handle for the work that needs it.")
	ExclusiveLocking = define("exclusive locking mode", "In exclusive locking mode the file cannot be watched.", "Set PRAGMA locking_mode=NORMAL.")
	WritableSchema   = define("writable schema", "With writable_schema on, the schema can change unnoticed.", "Set PRAGMA writable_schema=OFF.")
	VolatileOperator = define("volatile operator", "A function behind an operator such as LIKE has been replaced with one that is not deterministic.",
		"Register it as deterministic if it is.")
)

// These reasons pass by themselves.
var (
	LogUnavailable = define("log unavailable", "Redis was slow or out of reach, the fence was up, or another process owns the database.",
		"A few at start-up are normal. If they go on, run cachedsql doctor.")
	WriteInProgress = define("write in progress", "A write to the whole of one of its tables was under way.",
		"Write by primary key, so that only those rows are held up.")
	WrittenTooOften = define("table written too often", "One of its tables is written so often that caching it costs more than it saves.",
		"Caching resumes when writes slow down. Moving the busy columns to a table of their own helps.")
	RarelyRepeated = define("rarely repeated", "Queries of this shape seldom repeat before they are invalidated, so few are stored.",
		"Round arguments such as times, so that they repeat.")
	SchemaChange = define("schema change", "The schema kept changing while it ran.", "It passes. If it does not, look for DDL that runs all the time.")
)

// This reason is for the values of Fetch.
var (
	UncacheableDependency = define("built from uncacheable queries", "The value's function failed, wrote, or ran a query that could not be cached.",
		"Explain each of its queries.")
)
