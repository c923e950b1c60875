import { Command } from 'commander'
import { messageOf, VeilError } from '../../common/errors.js'
import { note, print } from '../terminal.js'

export function migrateCommand(): Command {
  return new Command('migrate')
    .description('rewrite models that Veil 0.1 compiled, so that a server can load them')
    .argument('<models-dir>', 'as given to veil serve --models')
    .action(runMigrate)
}

async function runMigrate(modelsDirectory: string): Promise<void> {
  const { migrateModel, modelFoldersIn } = await import('../../compiler/store/migrate.js')
  const folders = await modelFoldersIn(modelsDirectory)
  if (folders.length === 0)
    throw new VeilError(
      'INVALID_ARGUMENT',
      `${modelsDirectory} holds no models. Give the folder that veil serve loads.`,
    )
  let [migrated, failed] = [0, 0]
  for (const folder of folders) {
    const migration = await migrateModel(folder).catch((error) => {
      failed++
      note(`${folder} is left as it is: ${messageOf(error)}`)
    })
    if (!migration) continue
    migrated++
    const { name, version, certificate } = migration.model.description
    print(
      `${name}: version ${migration.earlierVersion} is now ${version}. Its old files are in ${migration.original}.`,
    )
    if (certificate?.argmax === 'cheon')
      note(
        `${name} has --argmax cheon certificates that understate their chance of error, so clients refuse it. Compile it again.`,
      )
  }
  if (failed > 0)
    throw new VeilError('INVALID_ARGUMENT', `${failed} of ${folders.length} models could not be migrated.`)
  if (migrated === 0) print('No model needs to be migrated.')
}
