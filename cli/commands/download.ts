import { Argument, Command } from 'commander'
import { exampleRecipe, provideEncoder, TEXT_MODEL } from '../example-encoder.js'
import { print } from '../terminal.js'

export function downloadCommand(): Command {
  return new Command('download')
    .description("download an example's text encoder from Hugging Face, once, and print its path")
    .addArgument(new Argument('<example>', 'the name of the model').choices([TEXT_MODEL]))
    .action(async () => print(await provideEncoder(exampleRecipe())))
}
