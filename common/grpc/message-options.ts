/** How a decoded message is shaped. These match the options of the `generate` script, which writes the types. */
export const MESSAGE_OPTIONS = { longs: Number, enums: String, defaults: true, oneofs: true }
