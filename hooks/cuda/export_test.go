package cuda

// MaxImports is the size of the handle cache.
const MaxImports = maxImports

// EncodeOffer returns an offer of a message of that length.
func EncodeOffer(length int64) []byte {
	return encode(&offer{Magic: offerMagic, Grant: grant{Len: length}})
}
