package follow

//go:fix inline
const patience = databaseTimeout
