package dialect

// Owners is the former name of OwnerChecker.
//
//go:fix inline
type Owners = OwnerChecker

// Mark is the former name of Fingerprint.
//
//go:fix inline
type Mark = Fingerprint

// Marker is the former name of Fingerprinter.
//
//go:fix inline
type Marker = Fingerprinter

// Drifter is the former name of SettingsReporter.
//
//go:fix inline
type Drifter = SettingsReporter

// Keeper is the former name of StatementCache.
//
//go:fix inline
type Keeper = StatementCache
